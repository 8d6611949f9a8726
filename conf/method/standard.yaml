_target_: riskdiff.methods.Standard
sde: ${sde}
noise: ${noise}
backbone: ${backbone}
optim:
  _target_: riskdiff.methods.Optim
  lr: 6e-3
  ema: 0.999
# How often a row's time is drawn from all of [0, T]. It matters only to risk_sensitive.
forced_probability: 0.0
