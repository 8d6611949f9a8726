# A search for the best `objective`. Each trial is a run, or one for each seed that is listed.
n_trials: 20
n_jobs: 4  # trials that are asked for together, and run side by side
direction: null  # minimize or maximize; null is what the metric says of itself
sampler:
  _target_: optuna.samplers.TPESampler
  n_startup_trials: 8  # drawn at random
  constant_liar: true  # so that trials which run together differ
  seed: 0
params: null
