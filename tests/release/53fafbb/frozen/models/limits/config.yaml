model:
  components: 2
  factors: 5
  width: 8
  depth: 3
  gap_width: 8
  gap_depth: 2
  backbone:
    _target_: riskdiff.networks.MLP
    _partial_: true
    width: 8
    depth: 1
  _target_: riskdiff.models.Cascade
  sde:
    _target_: riskdiff.diffusion.sde.VP
    beta_min: 0.1
    beta_max: 20.0
  noise:
    _target_: riskdiff.observation.noise.Gaussian
sampler:
  _target_: riskdiff.diffusion.samplers.Exponential
  steps: 8
