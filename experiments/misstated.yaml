# @package _global_
# The stated risks are half or double the truth, or the noise is Student-t and taken for Gaussian.
defaults:
  - override /data: abalone
  - override /corruption: rows
  - override /noise: gaussian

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
      corruption.noise: gaussian,student_t
      corruption.risk_factor: 0.5,1.0,2.0
      method: standard,risk_sensitive,xd,posterior
