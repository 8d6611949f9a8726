# For arrays: delete pixels at random, and one block.
_target_: riskdiff.data.array_damage.Holes
share: 0.6
block: 0.35 # its side, as a share of the array's
noise: null # unused
