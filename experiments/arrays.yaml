# @package _global_
# The methods for damaged images, each with the same CPU time. ambient takes only the holes.
defaults:
  - override /data: fashion_mnist

trainer:
  cpu_seconds: 150
sampler:
  steps: 20
samples: 1000
diffem: {draws: 512}  # More would leave its M steps no time.

hydra:
  sweeper:
    params:
      corruption: all,holes,blur
      method: standard,risk_sensitive,ambient,diffem,posterior
