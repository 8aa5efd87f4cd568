# @package _global_
# Table 1: the Noise2Noise filter, then all layers of EfficientNet.
defaults:
  - /recipe/classifier@_global_
  - /recipe/n2n@filter
  - /recipe/filter_stage@_global_

trainer:
  max_epochs: ${scaled:2,8,10}
