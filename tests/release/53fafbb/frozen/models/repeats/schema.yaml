# Edit this and pass it back with --schema. Kinds: real, integer, category, boolean, date, ignore.
format: 2
columns:
  object:
    kind: ignore
    role: repeats
  x:
    kind: real
    risk: '0.2742'
  y:
    kind: real
    risk: '0.3024'
