# @package _global_
# The score networks, at an equal number of steps. xd has none, and runs once.
defaults:
  - override /data: abalone
  - override /corruption: rows

data:
  batch_size: 256
trainer:
  max_steps: 1000
samples: 2000
xd: {max_components: 8, iterations: 25}  # about the time that a network gets
posterior: {mixture_steps: 300}

hydra:
  sweeper:
    params:
      backbone: mlp,temporal,transformer
      method: standard,risk_sensitive,xd,posterior
