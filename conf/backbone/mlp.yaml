_target_: riskdiff.networks.MLP
_partial_: true
width: null  # twice the cells of a row, but from 128 to 512
depth: 4
