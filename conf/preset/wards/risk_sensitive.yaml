# @package method
forced_probability: 0.01  # the paper's setting for this cohort
