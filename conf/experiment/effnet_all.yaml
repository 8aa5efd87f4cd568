# @package _global_
# Table 1: no filter, all layers of EfficientNet.
defaults:
  - /recipe/classifier@_global_
