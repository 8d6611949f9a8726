# Train on the clean rows.
_target_: riskdiff.data.corruption.Missing
share: 0.0
noise: null # unused
