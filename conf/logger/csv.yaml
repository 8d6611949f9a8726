# Lightning's own metrics.csv, in csv/version_N/ for each attempt.
csv:
  _target_: lightning.pytorch.loggers.CSVLogger
  save_dir: null  # null is the run's folder
  name: csv
