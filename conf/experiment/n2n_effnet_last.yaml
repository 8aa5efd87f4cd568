# @package _global_
# Table 1: the Noise2Noise filter, then the last layer of EfficientNet.
defaults:
  - n2n_effnet_all
  - /recipe/last_layer@_global_
