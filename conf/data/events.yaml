# Your own file with the columns id, time (hours), variable and value.
defaults:
  - /clinical/series@_here_
  - _self_
  - override /backbone@_global_.backbone: temporal

_target_: riskdiff.data.series.EventsData
path: null
decimal: null  # "." or ",", for a file that does not settle it
header_line: null  # the line with the column names, if it is not found
no_header: false  # true names the columns column1, column2, ...
encoding: null  # of text that is not UTF-8, such as cp1252
sheet: null  # a sheet or table in the file, by name or number from 1
variables: null
validation: 0.05
