# Errors that are wider above the value than below.
defaults:
  - cells
  - _self_

_target_: riskdiff.data.corruption.LopsidedNoise
ratio: 4.0 # the upper error over the lower
