_target_: riskdiff.observation.noise.Gaussian
