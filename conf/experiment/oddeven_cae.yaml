# @package _global_
# Noise2Noise between odd and even samples of the accelerometer paper's simulation, with the auto-encoder.
defaults:
  - /recipe/series@_global_
  - /data: oddeven_pairs
  - /model: cae1d
