_target_: riskdiff.samplers.ProbabilityFlow
steps: 48
