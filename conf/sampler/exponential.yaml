_target_: riskdiff.diffusion.samplers.Exponential
steps: null  # 24, or in `fit` fewer if the samples are as good
