# Jobs side by side on this machine, each in a fresh process.
n_jobs: null  # how many at once; null fills the GPUs or, without any, the cores
