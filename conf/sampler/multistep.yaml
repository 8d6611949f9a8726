_target_: riskdiff.diffusion.samplers.Multistep
steps: 32
