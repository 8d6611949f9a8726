# The signals taken from MIMIC-III and MIMIC-IV.
#
#   items    ids of D_ITEMS and D_LABITEMS that record the signal. Below 50000 is CareVue, 5xxxx is
#            the laboratory, and 22xxxx is MetaVision (all that MIMIC-IV's charts use).
#   convert  rules to reach `unit`: (value - subtract) / divide. An item takes the first rule that
#            lists it or lists none. With `above`, only larger values are converted.
#   range    readings outside it, after conversion, are dropped and counted. The ranges are meant
#            to catch slips of the keyboard and unplugged sensors, not abnormal patients.

heart_rate:
  unit: beats/min
  items: [211, 220045]
  range: [10, 300]
systolic_bp:  # arterial line and cuff
  unit: mmHg
  items: [51, 442, 455, 6701, 220050, 220179, 225309]
  range: [30, 300]
diastolic_bp:
  unit: mmHg
  items: [8368, 8440, 8441, 8555, 220051, 220180, 225310]
  range: [10, 200]
mean_bp:
  unit: mmHg
  items: [52, 443, 456, 6702, 220052, 220181, 225312]
  range: [20, 250]
respiratory_rate:
  unit: breaths/min
  items: [615, 618, 220210, 224690]
  range: [1, 100]
temperature:
  unit: °C
  items: [676, 678, 223761, 223762]
  # The value tells the unit even when it was typed under the other unit's item.
  convert: [{above: 70, subtract: 32, divide: 1.8}]
  range: [25, 45]
spo2:
  unit: "%"
  items: [646, 220277]
  range: [30, 100]
fio2:
  unit: fraction
  items: [189, 190, 3420, 3422, 223835]
  convert: [{above: 1, divide: 100}]
  range: [0.2, 1]
glucose:
  unit: mg/dL
  items: [807, 811, 1529, 3744, 3745, 50809, 50931, 220621, 225664, 226537]
  range: [10, 2000]
ph:
  unit: pH
  items: [780, 1126, 50820, 223830]
  range: [6.5, 8]
lactate:
  unit: mmol/L
  items: [50813]
  range: [0.1, 40]
sodium:
  unit: mmol/L
  items: [50824, 50983]
  range: [90, 190]
potassium:
  unit: mmol/L
  items: [50822, 50971]
  range: [1, 12]
chloride:
  unit: mmol/L
  items: [50806, 50902]
  range: [60, 160]
bicarbonate:
  unit: mmol/L
  items: [50882]
  range: [2, 60]
urea_nitrogen:
  unit: mg/dL
  items: [51006]
  range: [1, 300]
creatinine:
  unit: mg/dL
  items: [50912]
  range: [0.1, 30]
hemoglobin:
  unit: g/dL
  items: [50811, 51222]
  range: [2, 25]
white_cells:
  unit: 10⁹/L
  items: [51300, 51301]
  range: [0, 500]
platelets:
  unit: 10⁹/L
  items: [51265]
  range: [1, 2000]
