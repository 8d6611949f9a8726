# Logs val_score, val_sliced_wasserstein and val_<each of metrics>, from the validation rows.
sample_metrics:
  _target_: riskdiff.runs.training.sample_metrics.SampleMetrics
  every: 500  # steps
  samples: 1000
  sampler: ${sampler}
  metrics: ${metrics}
