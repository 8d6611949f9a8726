method:
  _target_: riskdiff.methods.CleanOnly
  sde:
    _target_: riskdiff.sde.VP
    beta_min: 0.1
    beta_max: 20.0
  noise:
    _target_: riskdiff.noise.Gaussian
  backbone:
    _target_: riskdiff.networks.MLP
    _partial_: true
    width: 8
    depth: 1
  optim:
    _target_: riskdiff.methods.Optim
    lr: 0.006
    ema: 0.999
  forced_probability: 0.0
sampler:
  _target_: riskdiff.samplers.ProbabilityFlow
  steps: 8
