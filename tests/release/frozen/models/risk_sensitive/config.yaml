method:
  _target_: riskdiff.methods.RiskSensitive
  sde:
    _target_: riskdiff.sde.VE
    sigma_min: 0.01
    sigma_max: 50.0
  noise:
    _target_: riskdiff.noise.Laplace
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
  _target_: riskdiff.samplers.Multistep
  steps: 8
