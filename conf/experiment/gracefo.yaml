# @package _global_
# One axis of GRACE-FO Level-1A: a simulated stand-in, or your file with data.root.
defaults:
  - /recipe/series@_global_
  - /data: oddeven_pairs
  - /model: unet1d
  - _self_

data:
  source: gracefo
  samples: ${scaled:15000,150000,864000}
