defaults:
  - standard
  - _self_

_target_: riskdiff.methods.RiskVariable
# Guidance scales to try on the validation rows.
scales: [0, 0.3, 1, 3, 10]
