# Keep rows more often the greater their first number is. The model is fitted as with --weight.
_target_: riskdiff.data.corruption.Selection
least: 0.1 # the chance of keeping the row with the least value
noise: null # unused
