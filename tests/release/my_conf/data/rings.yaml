_target_: my_pieces.Rings
corruption: ${corruption}
seed: ${seed}
batch_size: 32
