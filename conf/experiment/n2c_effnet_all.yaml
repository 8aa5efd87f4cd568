# @package _global_
# Table 1: the Noise2Clean filter, then all layers of EfficientNet.
defaults:
  - /recipe/classifier@_global_
  - /recipe/n2c@filter
  - /recipe/filter_stage@_global_

filter:
  data:
    fraction: ${data.fraction}
    population: ${scaled:${data.population},${data.population},paper}
trainer:
  max_epochs: ${scaled:2,5,10}
