# Bock (2004), doi:10.24432/C52C8B. UCI Machine Learning Repository, CC BY 4.0.
_target_: riskdiff.data.uci.Magic
root: null # null: $RISKDIFF_DATA, or else a download
file: uci/magic04.data
url: https://archive.ics.uci.edu/ml/machine-learning-databases/magic/magic04.data
sha256: e9314b7ebd4b4b59a3b3d65f7316663963777b16a46786877651dbbaa640b36a
corruption: ${corruption}
batch_size: 512
seed: ${seed}
private: false
