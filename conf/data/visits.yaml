# As `events`, with a step and a length that suit the times in a file of visits, or of dates.
defaults:
  - events
  - _self_

hours: null
step: null
