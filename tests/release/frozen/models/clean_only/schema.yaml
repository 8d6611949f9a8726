# Edit this and pass it back with --schema. Kinds: real, integer, category, boolean, date, ignore.
format: 1
columns:
  patient_id:
    kind: ignore
  site:
    kind: category
  smoker:
    kind: boolean
  visits:
    kind: integer
  grade:
    kind: integer
  dose:
    kind: real
  day:
    kind: date
    date_format: '%Y-%m-%d'
  length:
    kind: real
    risk:
    - length_err
  weight:
    kind: real
