# MIMIC-IV: the open demo of 100 patients (ODbL 1.0), or the credentialed release at `path`.
# Without the hosp/ and icu/ tables, the folder's MEDS Parquet files are read.
defaults:
  - /clinical/series@_here_
  - /clinical/mimic_items@signals
  - _self_
  - override /backbone@_global_.backbone: temporal

_target_: riskdiff.data.cohorts.MimicData
root: null
path: null
private: null  # true when `path` is set
statics: false  # true adds age, sex, unit, kind of admission and death in hospital
demo:
  folder: mimic-iv-demo
  url: https://physionet.org/files/mimic-iv-demo/2.2/
  tables:
    - [icu/icustays.csv.gz, e05e81aa52a3022e522b6832a898101a69b84e64c17bb344d819e458d5bc21b3]
    - [icu/chartevents.csv.gz, 90f096ad3db847ed1aaec073f8d86053c51fea7b616d3b046410e030f083d560]
    - [hosp/labevents.csv.gz, d51a4cf1ea63245abe7d544b0d50a928e9ee2ec5eb9a5ce85500aed0bd6c6dfc]
