# Keeps best.ckpt, and ends the run on its weights.
best_checkpoint:
  _target_: riskdiff.runs.training.callbacks.BestCheckpoint
  monitor: val_loss
  mode: min
