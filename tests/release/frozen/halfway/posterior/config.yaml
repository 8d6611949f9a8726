seed: 0
samples: 40
method:
  _target_: riskdiff.methods.Posterior
  sde:
    _target_: riskdiff.sde.VP
    beta_min: 0.1
    beta_max: 20.0
  noise:
    _target_: riskdiff.noise.Gaussian
  backbone:
    _target_: riskdiff.networks.MLP
    _partial_: true
    width: 8
    depth: 1
  optim:
    _target_: riskdiff.methods.Optim
    lr: 0.006
    ema: 0.999
  forced_probability: 0.0
  mixtures: 1
  components: 2
  factors: null
  mixture_steps: 10
  guess_weight: 0.03
  evidence_share: 0.3
sde:
  _target_: riskdiff.sde.VP
  beta_min: 0.1
  beta_max: 20.0
backbone:
  _target_: riskdiff.networks.MLP
  _partial_: true
  width: 8
  depth: 1
noise:
  _target_: riskdiff.noise.Gaussian
corruption:
  _target_: riskdiff.data.corruption.Missing
  share: 0.05
  noise: null
sampler:
  _target_: riskdiff.samplers.Multistep
  steps: 8
trainer:
  max_steps: 200
  accelerator: auto
  devices: 1
  strategy: auto
  precision: 32-true
  log_every_n_steps: 100
  enable_progress_bar: true
  compile: null
logger:
  wandb: null
data:
  _target_: riskdiff.data.table.TableData
  path: table.csv
  schema: null
  decimal: null
  header_line: null
  validation: 0.1
  reference: 0.2
  private: false
  batch_size: 32
  seed: 0
