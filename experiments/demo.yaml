# @package _global_
# A first comparison, which needs no download: noise on 90% of the rows of two small tables.
defaults:
  - override /corruption: rows

corruption:
  level: 0.3
data:
  batch_size: 256
trainer:
  max_steps: 2000
samples: 2000
posterior: {mixture_steps: 300}

hydra:
  sweeper:
    params:
      data: mixture,breast_cancer
      method: standard,risk_sensitive,xd,posterior
