# The options that every series data set has.
defaults:
  - _self_
  - override /corruption@_global_.corruption: none

hours: 48  # the window is [0, hours), counted from the start of each stay
step: 1  # hours in one cell
variables: 5  # so many of the highest variance, a list of names, or null for all
min_share: 0.8  # the share of stays that must have a variable for it to be ranked by variance
validation: 0.1  # shares of the people
reference: 0.2
exact_readings: true  # false: the GP smooths the hours that have a reading too
private: true  # keep real series out of figures, reports and W&B
target: null  # the attribute that `outcome_auroc` predicts; null: the likeliest outcome
corruption: ${corruption}  # of the readings that are trained and validated on
noise: ${noise}
batch_size: 64
seed: ${seed}
