_target_: riskdiff.noise.Cauchy
