# Your own file with the columns id, time (hours), variable and value, or with a row a visit.
defaults:
  - /clinical/series@_here_
  - _self_
  - override /backbone@_global_.backbone: temporal

_target_: riskdiff.data.series.EventsData
path: null
statics: null  # a file of attributes, with a row for each id
id: null  # the column that names the series, if it is not "id"
time: null  # the column of times or dates, if it is not "time"
length: null  # the number of steps, in place of `hours`
schema: null  # a file that states the kinds of a wide file's columns, and of the statics
blunders: false  # true: a few readings are plain wrong, and nothing marks them
errors: stated  # learn: the stated errors may be wrong by a factor for each signal and attribute
weight: null  # the column that says how many of the population a series stands for
decimal: null  # "." or ",", for a file that does not settle it
header_line: null  # the line with the column names, if it is not found
no_header: false  # true names the columns column1, column2, ...
encoding: null  # of text that is not UTF-8, such as cp1252
sheet: null  # a sheet or table in the file, by name or number from 1
variables: null
validation: 0.05
