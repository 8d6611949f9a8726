# A private cohort, in the layout that the Medkit package reads. It cannot be downloaded.
# Its forced-interval probability is in preset/wards/.
defaults:
  - /clinical/series@_here_
  - _self_
  - override /backbone@_global_.backbone: temporal

_target_: riskdiff.data.cohorts.WardsData
root: null
file: wards/ward_temporal_train_data_eav.csv.gz
medkit_file: ward/ward_temporal_train_data_eav.csv.gz  # read if `file` is not there
