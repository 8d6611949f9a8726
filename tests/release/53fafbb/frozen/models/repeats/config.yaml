model:
  _target_: riskdiff.models.MixtureModel
  sde:
    _target_: riskdiff.diffusion.sde.VP
    beta_min: 0.1
    beta_max: 20.0
  noise:
    _target_: riskdiff.observation.noise.Gaussian
sampler:
  _target_: riskdiff.diffusion.samplers.Multistep
  steps: 32
