# @package _global_
# Noise2Clean on the accelerometer paper's simulation: the reference that is shown the truth.
defaults:
  - /recipe/series@_global_
  - /data: clean_pairs
  - /model: unet1d
