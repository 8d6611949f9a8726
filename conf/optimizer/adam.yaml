# The learning rate is method.optim.lr.
_target_: torch.optim.Adam
betas: [0.9, 0.99]
