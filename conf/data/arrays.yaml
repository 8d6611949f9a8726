# Your own images, spectra or projected rows. Clean ones can be given a corruption.
defaults:
  - _self_
  - override /backbone@_global_.backbone: unet
  - override /corruption@_global_.corruption: none

_target_: riskdiff.data.array_data.ArrayData
path: null
risk: null  # the error of every cell, where the file states none
corruption: ${corruption}
validation: 0.05  # share of the arrays, at most 500
reference: 0.2  # share of clean arrays for the metrics, at most 10,000
private: false
batch_size: null  # 32,768 cells or a few more, but from 6 to 128 arrays
seed: ${seed}
