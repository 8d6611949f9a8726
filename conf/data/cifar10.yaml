# The 50,000 training images of Krizhevsky (2009).
defaults:
  - _self_
  - override /backbone@_global_.backbone: unet
  - override /corruption@_global_.corruption: holes

_target_: riskdiff.data.image_sets.CIFAR10
root: null  # null: $RISKDIFF_DATA, or else a download
file: images/cifar-10-binary.tar.gz
url: https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz
sha256: c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd
corruption: ${corruption}
validation: 0.05
reference: 0.2
private: false
batch_size: null
seed: ${seed}
