defaults:
  - series

_target_: denoise.data.series.CleanPairs
