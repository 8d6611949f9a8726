# For CIFAR-10, on GPUs.
defaults:
  - unet
  - _self_

width: 128
depth: 3
patch: 1
dropout: 0.1
