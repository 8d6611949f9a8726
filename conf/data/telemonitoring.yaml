# Tsanas and Little (2009), doi:10.24432/C5ZS3N. CC BY 4.0.
_target_: riskdiff.data.uci.Telemonitoring
root: null # null: $RISKDIFF_DATA, or else a download
file: uci/parkinsons_updrs.data
url: https://archive.ics.uci.edu/ml/machine-learning-databases/parkinsons/telemonitoring/parkinsons_updrs.data
sha256: f2c7d5025dec4e92e7feae367a5f7ccf58789a10ac6b54bdf15976c599f9dd39
corruption: ${corruption}
batch_size: 512
seed: ${seed}
private: false
