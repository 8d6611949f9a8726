_target_: riskdiff.observation.noise.Cauchy
