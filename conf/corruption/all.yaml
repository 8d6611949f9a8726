# Add noise to every number, so that none is exact.
defaults:
  - cells
  - _self_

share: 1.0
