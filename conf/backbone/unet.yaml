_target_: riskdiff.networks.UNet
_partial_: true
width: 32
depth: 1
patch: 2  # the cells along an axis that share one place of the finest grid
dropout: 0.0
