# The paper's protocol: blank cells at random.
_target_: riskdiff.data.corruption.Missing
share: 0.05 # of cells
noise: null # unused
