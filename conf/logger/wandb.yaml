# Weights & Biases as well as loss.csv. Without a login or a network, runs are recorded offline.
wandb:
  project: riskdiff
  entity: null
  group: null  # null is the name of the sweep's folder
