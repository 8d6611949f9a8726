# Edit this and pass it back with --schema. Kinds: real, integer, category, boolean, date, ignore.
format: 2
columns:
  town:
    kind: category
  region:
    kind: category
  net:
    kind: real
  tax:
    kind: real
  total:
    kind: real
  loan:
    kind: integer
  placed:
    kind: date
    date_format: '%Y-%m-%d'
  sent:
    kind: date
    date_format: '%Y-%m-%d'
rules:
- step: loan
  of: 1000.0
- weekdays: placed
  'on':
  - Mon
  - Tue
  - Wed
  - Thu
  - Fri
- fixed: region
  by: town
- sum: total
  plus:
  - net
  - tax
- order:
  - placed
  - sent
