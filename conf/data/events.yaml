# Your own CSV or Parquet file with the columns id, time (hours), variable and value.
defaults:
  - /clinical/series@_here_
  - _self_
  - override /backbone@_global_.backbone: temporal

_target_: riskdiff.data.series.EventsData
path: null
decimal: null  # "." or ",", for a file that does not settle it
header_line: null  # the line with the column names, if it is not found
variables: null
validation: 0.05
