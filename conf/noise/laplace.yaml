_target_: riskdiff.noise.Laplace
