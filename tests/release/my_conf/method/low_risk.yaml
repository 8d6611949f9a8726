defaults:
  - standard
  - _self_

_target_: my_pieces.LowRisk
