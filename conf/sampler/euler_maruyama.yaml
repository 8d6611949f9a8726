# Algorithm 2 of the paper.
_target_: riskdiff.diffusion.samplers.EulerMaruyama
steps: 1000
