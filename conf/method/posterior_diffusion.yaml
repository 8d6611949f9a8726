# `posterior` as one diffusion over the whole row. For series, where `posterior` itself is
# autoregressive, this is the form that uses `sde` and `sampler`.
defaults:
  - posterior
  - _self_

cascade: false
