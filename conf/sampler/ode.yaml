_target_: riskdiff.diffusion.samplers.ProbabilityFlow
steps: 48
