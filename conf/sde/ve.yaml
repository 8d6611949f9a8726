_target_: riskdiff.diffusion.sde.VE
sigma_min: 0.01
sigma_max: 50.0
