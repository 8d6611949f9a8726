# Four equal Gaussians at (±4, ±4), with standard deviation 0.5.
defaults:
  - _self_
  - override /corruption@_global_.corruption: uneven

_target_: riskdiff.data.mixture.Mixture
rows: 16000 # 65% of them train
corruption: ${corruption}
batch_size: 512
seed: ${seed}
private: false
