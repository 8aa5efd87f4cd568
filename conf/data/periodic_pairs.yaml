defaults:
  - series

_target_: denoise.series.data.pairs.PeriodicPairs
