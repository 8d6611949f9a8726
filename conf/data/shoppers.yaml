# Sakar and Kastro (2018), doi:10.24432/C5F88Q. UCI Machine Learning Repository, CC BY 4.0.
_target_: riskdiff.data.uci.Shoppers
root: null # null: $RISKDIFF_DATA, or else a download
file: uci/online_shoppers_intention.csv
url: https://archive.ics.uci.edu/ml/machine-learning-databases/00468/online_shoppers_intention.csv
sha256: b3055ee355f59134d851d32641183cb4a8b45def7124d2f50442a042f358e0d9
corruption: ${corruption}
batch_size: 512
seed: ${seed}
private: false
