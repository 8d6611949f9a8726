# Set A of the PhysioNet/CinC Challenge 2012: 4,000 ICU stays (ODC-By 1.0).
defaults:
  - /clinical/series@_here_
  - /clinical/physionet2012_items@signals
  - _self_
  - override /backbone@_global_.backbone: temporal

_target_: riskdiff.data.cohorts.PhysioNet2012Data
root: null
private: false
statics: false  # true adds age, sex, height, weight, unit and death in hospital
file: physionet2012/set-a.tar.gz
url: https://physionet.org/files/challenge-2012/1.0.0/set-a.tar.gz
sha256: 8cb250f179cd0952b4b9ebcf8954b63d70383131670fac1cfee13deaa13ca920
