defaults:
  - _self_
  - method: risk_sensitive
  - sde: vp
  - backbone: mlp
  - noise: gaussian
  - corruption: missing
  - sampler: multistep
  - trainer: default
  - optimizer: adam
  - callbacks: none
  - metrics: default
  - logger: local
  # A data set comes after the groups above so that its own defaults can override them.
  - data: mixture
  # Settings for one method on one data set.
  - optional preset: ${data}/${method}
  - experiment: null
  - override hydra/launcher: local
  - override hydra/output: runs
  - override hydra/job_logging: none

seed: 0
samples: 5000  # rows generated for samples.csv and the metrics
objective: val_score  # the entry of metrics.json by which a search compares its trials
