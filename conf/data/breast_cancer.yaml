# Wolberg, Street and Mangasarian (1995). It ships with scikit-learn, so needs no download.
_target_: riskdiff.data.uci.BreastCancer
corruption: ${corruption}
batch_size: 512
seed: ${seed}
private: false
