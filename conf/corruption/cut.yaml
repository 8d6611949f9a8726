# Add noise to every number, and list only the rows whose first is measured above a threshold.
defaults:
  - all
  - _self_

_target_: riskdiff.data.corruption.Threshold
lost: 0.3 # share of rows, up to 0.95
