# Arguments of Lightning's Trainer. Add any other as +trainer.NAME=VALUE.
max_steps: null  # of all stages together; null lets the method choose from the number of rows
minutes: null  # riskdiff's own: fewer steps if they would take longer than this
cpu_seconds: null  # riskdiff's own: as many steps as fit in this CPU time, to compare methods
accelerator: auto
devices: 1  # more than one trains with DDP
num_nodes: 1  # more than one needs torchrun or srun
strategy: auto
precision: 32-true
log_every_n_steps: 100
enable_progress_bar: true
compile: null  # riskdiff's own: a torch.compile mode for the loss
