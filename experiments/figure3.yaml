# @package _global_
# The paper's Figure 3: Gaussian noise on the mixture. Draw it with figure3.py.
defaults:
  - override /data: mixture
  - override /sde: vp
  - override /noise: gaussian

hydra:
  sweeper:
    params:
      method: standard,clean_only,risk_conditional,risk_sensitive,xd,posterior
