model:
  width: 8
  _target_: riskdiff.models.RecordModel
  sde:
    _target_: riskdiff.diffusion.sde.VP
    beta_min: 0.1
    beta_max: 20.0
  noise:
    _target_: riskdiff.observation.noise.Gaussian
  backbone:
    _target_: riskdiff.networks.Temporal
    _partial_: true
    width: 8
    depth: 1
sampler:
  _target_: riskdiff.diffusion.samplers.Multistep
  steps: 8
