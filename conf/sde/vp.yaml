_target_: riskdiff.diffusion.sde.VP
beta_min: 0.1
beta_max: 20.0
