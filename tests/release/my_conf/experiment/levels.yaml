# @package _global_
defaults:
  - override /data: breast_cancer
  - override /corruption: cells

hydra:
  sweeper:
    params:
      method: standard,risk_sensitive
      corruption.level: 0.25,0.5,1
      seed: range(3)
