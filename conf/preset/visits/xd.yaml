# @package method
defaults:
  - /preset/series_xd@_here_
