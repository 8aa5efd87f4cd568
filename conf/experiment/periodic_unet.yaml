# @package _global_
# Noise2Noise between cycles of the accelerometer paper's simulation, with a U-Net.
defaults:
  - /recipe/series@_global_
  - /data: periodic_pairs
  - /model: unet1d
