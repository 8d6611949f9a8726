# For GPUs, where small networks are bound by kernel launches.
defaults:
  - default

precision: bf16-mixed
compile: reduce-overhead  # CUDA graphs
