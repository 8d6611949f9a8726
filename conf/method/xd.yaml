_target_: riskdiff.methods.XD
sde: ${sde}
noise: ${noise}
max_components: 32  # 1, 2, 4, ... are tried, and held-out likelihood chooses
iterations: 40  # EM steps for each of them
