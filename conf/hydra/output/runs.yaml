# @package hydra
# Folders left unset get names that do not change, so that the same command resumes:
# runs/<the run's name> for one run, runs/<experiment> or runs/sweep for a sweep.
run:
  dir: ???
sweep:
  dir: ???
  subdir: ???
output_subdir: null
job:
  name: train
