_target_: riskdiff.noise.Gaussian
