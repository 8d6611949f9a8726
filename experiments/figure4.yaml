# @package _global_
# The paper's Figure 4: Cauchy noise on the mixture. Draw it with figure4.py.
defaults:
  - override /data: mixture
  - override /sde: ve
  - override /noise: cauchy

hydra:
  sweeper:
    params:
      method: standard,risk_conditional,risk_sensitive,xd,posterior
