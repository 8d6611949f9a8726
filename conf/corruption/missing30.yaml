# Six times as many gaps as in the paper.
defaults:
  - missing
  - _self_

share: 0.3
