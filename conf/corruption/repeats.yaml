# Rows measured several times, with no stated error. The model is fitted as with --repeats.
defaults:
  - cells
  - _self_

_target_: riskdiff.data.corruption.Repeats
share: 1.0
level: 0.3
spread: 0.0
most: 4 # measurements of one row
