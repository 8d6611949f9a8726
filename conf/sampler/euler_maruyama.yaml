# Algorithm 2 of the paper.
_target_: riskdiff.samplers.EulerMaruyama
steps: 1000
