# @package _global_
# Noise of each family, weak and strong, on few cells and on many. instability.py is its theory.
defaults:
  - override /data: abalone
  - override /corruption: cells

corruption:
  matched: true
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
      noise: gaussian,laplace,student_t,cauchy
      corruption.level: 0.25,1.0
      corruption.share: 0.1,0.5
      method: standard,risk_sensitive,xd,posterior
