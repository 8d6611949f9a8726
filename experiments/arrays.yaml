# @package _global_
# The methods for damaged images, each with the same CPU time. ambient takes only the holes.
defaults:
  - override /data: fashion_mnist

trainer:
  cpu_seconds: 150
sampler:
  steps: 20
samples: 1000

hydra:
  sweeper:
    params:
      corruption: all,holes,blur
      method: standard,risk_sensitive,ambient,diffem,posterior
