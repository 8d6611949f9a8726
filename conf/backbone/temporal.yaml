_target_: riskdiff.networks.Temporal
_partial_: true
width: 64
depth: 5
