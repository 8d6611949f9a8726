# `cells` with noise=cauchy, so that one sweep can set it beside Gaussian corruptions.
defaults:
  - cells
  - _self_
  - override /noise@_global_.noise: cauchy
