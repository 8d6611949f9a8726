# Errors that are correlated within each pair of neighbouring numbers.
defaults:
  - cells
  - _self_

_target_: riskdiff.data.corruption.CorrelatedNoise
share: 1.0
correlation: 0.9
