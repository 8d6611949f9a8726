# The mixture's protocol: noise hits the upper-right component far more often than the others.
_target_: riskdiff.data.corruption.UnevenNoise
scale: 1.0 # in the data's own units
positive_share: 0.95 # of the rows whose numbers are all positive
share: 0.2 # of the other rows
matched: false # true: any family is as strong as Gaussian noise of that scale
risk_factor: 1.0 # the stated risk over the true one
noise: ${noise} # the family injected; takes the name of any option of `noise`
