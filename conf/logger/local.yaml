# Only loss.csv, in the run folder.
wandb: null
