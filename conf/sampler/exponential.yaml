_target_: riskdiff.diffusion.samplers.Exponential
steps: null  # a table's default model has chosen from 8 to 32; any other takes 32
