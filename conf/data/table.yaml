# Your own file, with its gaps and error bars as they are.
_target_: riskdiff.data.table.TableData
path: null
schema: null  # a file that states column kinds and risk columns
decimal: null  # '.' or ',', where the file does not show which
header_line: null  # the line with the column names, counted from 1, where it is not found
no_header: false  # true names the columns column1, column2, ...
encoding: null  # of text that is not UTF-8, such as cp1252
sheet: null  # a sheet or table in the file, by name or number from 1
target: null # the column that the `utility` metric predicts; null: the last
errors: stated  # learn: the stated errors may be wrong by a factor for each column
blunders: false  # true: a few cells are plain wrong, and nothing marks them
weight: null  # the column that says how many of the population a row stands for
repeats: null  # the column whose value is shared by the rows that measure one object
cut: null  # such as {flux: [1, null]}: only rows that were measured in this range are listed
noise: ${noise}
validation: 0.1  # share of rows, at most 200 (in fit, more of a large table)
reference: 0.2  # share of rows for the metrics, at most 10,000
private: false  # true keeps real rows out of figures, reports and W&B
batch_size: 512
seed: ${seed}
