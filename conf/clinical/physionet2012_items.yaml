# The time series of the 2012 challenge, under its own names. Age, Gender, Height and ICUType
# describe the admission, Weight mostly repeats one weighing and MechVent is only ever 1, so they
# are not listed.
#
# Readings outside `range` are dropped and counted. That removes the challenge's -1 for "unknown",
# a pH of 735 and pressures of 0. mimic_items.yaml describes the other keys that a signal may have.

Albumin: {unit: g/dL, range: [0.5, 7]}
ALP: {unit: IU/L, range: [1, 5000]}
ALT: {unit: IU/L, range: [1, 20000]}
AST: {unit: IU/L, range: [1, 30000]}
Bilirubin: {unit: mg/dL, range: [0.1, 80]}
BUN: {unit: mg/dL, range: [1, 300]}
Cholesterol: {unit: mg/dL, range: [10, 1000]}
Creatinine: {unit: mg/dL, range: [0.1, 30]}
DiasABP: {unit: mmHg, range: [10, 200]}
FiO2: {unit: fraction, range: [0.2, 1]}
GCS: {unit: points, range: [3, 15]}
Glucose: {unit: mg/dL, range: [10, 2000]}
HCO3: {unit: mmol/L, range: [2, 60]}
HCT: {unit: "%", range: [5, 75]}
HR: {unit: beats/min, range: [10, 300]}
K: {unit: mmol/L, range: [1, 12]}
Lactate: {unit: mmol/L, range: [0.1, 40]}
MAP: {unit: mmHg, range: [20, 250]}
Mg: {unit: as charted, range: [0.3, 10]}
Na: {unit: mmol/L, range: [90, 190]}
NIDiasABP: {unit: mmHg, range: [10, 200]}
NIMAP: {unit: mmHg, range: [20, 250]}
NISysABP: {unit: mmHg, range: [30, 300]}
PaCO2: {unit: mmHg, range: [5, 200]}
PaO2: {unit: mmHg, range: [15, 700]}
pH: {unit: pH, range: [6.5, 8]}
Platelets: {unit: 10⁹/L, range: [1, 2000]}
RespRate: {unit: breaths/min, range: [1, 100]}
SaO2: {unit: "%", range: [20, 100]}
SysABP: {unit: mmHg, range: [30, 300]}
Temp: {unit: °C, range: [25, 45]}
TroponinI: {unit: µg/L, range: [0, 500]}
TroponinT: {unit: µg/L, range: [0, 100]}
Urine: {unit: mL, range: [0, 2500]}
WBC: {unit: 10⁹/L, range: [0, 500]}
