_target_: riskdiff.observation.noise.StudentT
df: 3.0
