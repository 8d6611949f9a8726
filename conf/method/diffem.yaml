# DiffEM (Hosseintabar et al., 2025).
defaults:
  - standard
  - _self_

_target_: riskdiff.methods.DiffEM
rounds: 4
draws: ${oc.select:diffem.draws,4096}  # the most rows that an E step completes
e_steps: 16  # of its sampler
