method:
  _target_: riskdiff.methods.Posterior
  sde:
    _target_: riskdiff.sde.VP
    beta_min: 0.1
    beta_max: 20.0
  noise:
    _target_: riskdiff.noise.Gaussian
  backbone:
    _target_: riskdiff.networks.Temporal
    _partial_: true
    width: 8
    depth: 1
  optim:
    _target_: riskdiff.methods.Optim
    lr: 0.006
    ema: 0.999
  forced_probability: 0.0
  mixtures: 1
  components: 2
  factors: null
  mixture_steps: 10
  guess_weight: 0.03
  evidence_share: 0.3
sampler:
  _target_: riskdiff.samplers.Multistep
  steps: 8
