# @package _global_
# The tabular columns of the paper's Table 1, and xd. For two more rows, run it again with
# sde=vp method=clean_only,posterior.
defaults:
  - override /corruption: missing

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
      seed: 0,1,2
      data: abalone,telemonitoring,mushroom
      sde: vp,ve
      method: standard,risk_regressor,risk_variable,risk_conditional,risk_sensitive,xd
