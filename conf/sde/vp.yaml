_target_: riskdiff.sde.VP
beta_min: 0.1
beta_max: 20.0
