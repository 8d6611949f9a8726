# Ambient Diffusion (Daras et al., 2023), for gaps alone.
defaults:
  - standard
  - _self_

_target_: riskdiff.methods.Ambient
hidden_share: 0.1  # their δ: the share of the seen cells that the network is not shown
