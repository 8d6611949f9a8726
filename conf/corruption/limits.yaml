# Hide low numbers under detection limits, which differ from cell to cell.
_target_: riskdiff.data.corruption.DetectionLimits
share: 0.3 # of numbers, up to 0.5
noise: null # unused
