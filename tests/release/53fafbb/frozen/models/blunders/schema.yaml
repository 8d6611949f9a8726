# Edit this and pass it back with --schema. Kinds: real, integer, category, boolean, date, ignore.
format: 2
columns:
  mass:
    kind: real
    risk:
    - mass_err
    risk_factor: 0.968
    blunders: 0.0168
  radius:
    kind: real
    risk:
    - radius_err
    risk_factor: 1.1
    blunders: 0.001
  age:
    kind: real
    risk:
    - age_err1
    - age_err2
    risk_factor: 0.702
    blunders: 0.00125
  stands_for:
    kind: ignore
    role: weight
