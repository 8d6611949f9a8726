_target_: riskdiff.observation.noise.Laplace
