_target_: riskdiff.diffusion.samplers.Exponential
steps: 24
