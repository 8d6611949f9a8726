# @package _global_
# How much of a clean table survives heavy damage. `none` is the reference: training on clean rows.
data:
  batch_size: 256
trainer:
  max_steps: 2500
samples: 2000

hydra:
  sweeper:
    params:
      data: abalone,telemonitoring
      corruption: none,missing30,rows,cells,all,cauchy
      method: standard,risk_sensitive,xd,posterior
