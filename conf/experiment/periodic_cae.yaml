# @package _global_
# Noise2Noise between cycles of the accelerometer paper's simulation, with the auto-encoder.
defaults:
  - /recipe/series@_global_
  - /data: periodic_pairs
  - /model: cae1d
