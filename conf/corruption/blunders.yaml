# Spoil a few numbers, and mark none. The model is fitted as with --blunders.
_target_: riskdiff.data.corruption.Blunders
share: 0.04 # of numbers
noise: null # unused
