defaults:
  - standard
  - _self_

_target_: riskdiff.methods.RiskSensitive
