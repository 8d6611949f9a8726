# The 10,000 test images of Xiao, Rasul and Vollgraf (2017), Zalando Research. MIT licence.
defaults:
  - _self_
  - override /backbone@_global_.backbone: unet
  - override /corruption@_global_.corruption: holes

_target_: riskdiff.data.image_sets.FashionMNIST
root: null  # null: $RISKDIFF_DATA, or else a download
file: images/t10k-images-idx3-ubyte.gz
url: https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion/t10k-images-idx3-ubyte.gz
sha256: 346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073
corruption: ${corruption}
validation: 0.05
reference: 0.2
private: false
batch_size: null
seed: ${seed}
