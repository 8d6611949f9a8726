seed: 0
samples: 40
objective: val_loss
method:
  _target_: riskdiff.methods.Posterior
  sde:
    _target_: riskdiff.diffusion.sde.VP
    beta_min: 0.1
    beta_max: 20.0
  noise:
    _target_: riskdiff.observation.noise.Gaussian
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
  mixture_steps: 20
  guess_weight: 0.03
  evidence_share: 0.3
  cascade: null
  discrete_steps: 60
  discrete_width: 8
  ensemble: null
sde:
  _target_: riskdiff.diffusion.sde.VP
  beta_min: 0.1
  beta_max: 20.0
backbone:
  _target_: riskdiff.networks.MLP
  _partial_: true
  width: 8
  depth: 1
noise:
  _target_: riskdiff.observation.noise.Gaussian
corruption:
  _target_: riskdiff.data.corruption.Missing
  share: 0.05
  noise: null
sampler:
  _target_: riskdiff.diffusion.samplers.Multistep
  steps: 8
trainer:
  max_steps: 200
  minutes: null
  accelerator: auto
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: 32-true
  log_every_n_steps: 100
  enable_progress_bar: true
  compile: null
optimizer:
  _target_: torch.optim.Adam
  betas:
  - 0.9
  - 0.99
callbacks: {}
metrics: {}
logger:
  wandb: null
data:
  _target_: riskdiff.data.table.TableData
  path: assays.csv
  schema: null
  decimal: null
  header_line: null
  no_header: false
  encoding: null
  sheet: null
  target: null
  errors: stated
  blunders: false
  weight: null
  repeats: null
  noise:
    _target_: riskdiff.observation.noise.Gaussian
  validation: 0.1
  reference: 0.2
  private: false
  batch_size: 32
  seed: 0
