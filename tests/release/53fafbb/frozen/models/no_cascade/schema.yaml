# Edit this and pass it back with --schema. Kinds: real, integer, category, boolean, date, ignore.
format: 2
columns:
  site:
    kind: category
  lead:
    kind: real
  zinc:
    kind: real
    risk:
    - zinc_err
  iron:
    kind: real
  visits:
    kind: integer
