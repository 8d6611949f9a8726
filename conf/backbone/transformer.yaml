_target_: riskdiff.networks.Transformer
_partial_: true
width: 48
depth: 2
heads: 4
