# UCI Machine Learning Repository (1981), doi:10.24432/C5959T. CC BY 4.0.
_target_: riskdiff.data.uci.Mushroom
root: null # null: $RISKDIFF_DATA, or else a download
file: uci/agaricus-lepiota.data
url: https://archive.ics.uci.edu/ml/machine-learning-databases/mushroom/agaricus-lepiota.data
sha256: e65d082030501a3ebcbcd7c9f7c71aa9d28fdfff463bf4cf4716a3fe13ac360e
corruption: ${corruption}
batch_size: 512
seed: ${seed}
private: false
