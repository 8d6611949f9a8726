# Becker and Kohavi (1996), doi:10.24432/C5XW20. UCI Machine Learning Repository, CC BY 4.0.
_target_: riskdiff.data.uci.Adult
root: null # null: $RISKDIFF_DATA, or else a download
file: uci/adult.data
url: https://archive.ics.uci.edu/ml/machine-learning-databases/adult/adult.data
sha256: 5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d
corruption: ${corruption}
batch_size: 512
seed: ${seed}
private: false
