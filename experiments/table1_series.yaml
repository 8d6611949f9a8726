# @package _global_
# The series columns of the paper's Table 1, on open cohorts. No stay is free of gaps, so
# clean_only cannot join.
trainer:
  max_steps: 400
samples: 800

hydra:
  sweeper:
    params:
      data: mimic3,physionet2012
      sde: vp
      method: standard,risk_regressor,risk_variable,risk_conditional,risk_sensitive,xd,posterior
