_target_: riskdiff.samplers.Multistep
steps: 32
