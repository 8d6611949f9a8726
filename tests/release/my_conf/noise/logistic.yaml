_target_: my_pieces.Logistic
