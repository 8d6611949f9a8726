method:
  _target_: riskdiff.methods.XD
  sde:
    _target_: riskdiff.sde.VP
    beta_min: 0.1
    beta_max: 20.0
  noise:
    _target_: riskdiff.noise.Gaussian
  max_components: 2
  iterations: 15
sampler:
  _target_: riskdiff.samplers.Multistep
  steps: 32
