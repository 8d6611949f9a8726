_target_: riskdiff.noise.StudentT
df: 3.0
