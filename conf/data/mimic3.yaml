# MIMIC-III: the open demo of 100 patients (ODbL 1.0), or the credentialed release at `path`.
defaults:
  - /clinical/series@_here_
  - /clinical/mimic_items@signals
  - _self_
  - override /backbone@_global_.backbone: temporal

_target_: riskdiff.data.cohorts.MimicData
root: null
path: null
private: null  # true when `path` is set
newborns: false  # true keeps the stays in neonatal units, which the adults' ranges do not suit
statics: false  # true adds age, sex, unit, kind of admission and death in hospital
demo:
  folder: mimic-iii-demo
  url: https://physionet.org/files/mimiciii-demo/1.4/
  tables:
    - [ICUSTAYS.csv, 455cd8fd014bd75d9d26ddf8cb116c77ecccee2fe35fea342801a631d94b387b]
    - [CHARTEVENTS.csv, 734387d583daa9c339f9744ce6e58ed7387b99672898139c910f9aa3e40c31ec]
    - [LABEVENTS.csv, bca32a7242e739c0cbf1690270db83c10e38a27dbfa915eeb14f5a31a1e898fa]
