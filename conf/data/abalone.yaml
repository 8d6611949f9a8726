# Nash, Sellers, Talbot, Cawthorn and Ford (1994), doi:10.24432/C55C7W. CC BY 4.0.
_target_: riskdiff.data.uci.Abalone
root: null # null: $RISKDIFF_DATA, or else a download
file: uci/abalone.data
url: https://archive.ics.uci.edu/ml/machine-learning-databases/abalone/abalone.data
sha256: de37cdcdcaaa50c309d514f248f7c2302a5f1f88c168905eba23fe2fbc78449f
corruption: ${corruption}
batch_size: 512
seed: ${seed}
private: false
