# @package _global_
# A calibration manoeuvre: a simulated stand-in for Taiji-1, or your file with data.root.
defaults:
  - /recipe/series@_global_
  - /data: periodic_pairs
  - /model: cae1d
  - _self_

data:
  source: taiji
