# @package _global_
# CIFAR-10 with 75% of its pixels deleted, for which Rozet et al. (2024) report an FID of 13.18.
# It is sized for GPUs, and has not been run in full.
defaults:
  - override /data: cifar10
  - override /backbone: unet_large
  - override /corruption: holes
  - override /method: posterior
  - override /metrics: fid

corruption: {share: 0.75, block: 0.0}
data: {validation: 0.002, reference: 0.02, batch_size: 256}
method:
  optim: {lr: 4e-4, ema: 0.9999}
sampler: {steps: 64}
trainer: {max_steps: 200000, precision: bf16-mixed}
samples: 50000
