# @package _global_
# Table 1: no filter, the last layer of EfficientNet.
defaults:
  - effnet_all
  - /recipe/last_layer@_global_

trainer:
  max_epochs: ${scaled:2,8,10}
