_target_: riskdiff.networks.MLP
_partial_: true
width: 256
depth: 4
