# Add noise to single numbers. Categories stay exact.
_target_: riskdiff.data.corruption.CellNoise
share: 0.5 # of cells
level: 0.5 # the mean scale, in standard deviations of the clean column
spread: 0.6 # each cell's scale is uniform within level * (1 ± spread)
growth: 0.0 # 1: the scale rises from nothing at a column's least value to double at its greatest
matched: false # true: any family is as strong as Gaussian noise of that scale
risk_factor: 1.0 # the stated risk over the true one
noise: ${noise} # the family injected; takes the name of any option of `noise`
