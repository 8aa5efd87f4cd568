# @package _global_
# Table 1: the Noise2Clean filter, then the last layer of EfficientNet.
defaults:
  - n2c_effnet_all
  - /recipe/last_layer@_global_
