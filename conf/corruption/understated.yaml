# Errors that are stated at half their size. The model is fitted as with --errors learn.
defaults:
  - cells
  - _self_

risk_factor: 0.5
errors: learn # stated: the model trusts them
