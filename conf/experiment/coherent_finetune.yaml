# @package _global_
# Pretrain the coherent network on simulation, then fine-tune it on the labelled directory at `data.root`.
# With no directory, the simulation stands in for it, and the report says so.
defaults:
  - coherent
  - /recipe/coherent@pretrain
  - /optimizer@pretrain.optimizer: adamw
  - /scheduler@pretrain.scheduler: cosine
  - /callbacks@pretrain.callbacks: none

stages: [pretrain]
pretrain:
  # A coherent model.ckpt, to use in place of pretraining.
  checkpoint: null
  data:
    preprocessing: ${data.preprocessing}
    population: ${data.population}
    workers: ${data.workers}
  model:
    window: ${model.window}
    filters: ${model.filters}
    beams: ${model.beams}
    seconds: ${model.seconds}
    peaks: ${model.peaks}
    filters_per_peak: ${model.filters_per_peak}
    hidden: ${model.hidden}
    fit_filters: ${model.fit_filters}
    fit_beams: ${model.fit_beams}
data:
  fraction: 1.0
model:
  lr: 3e-4
trainer:
  max_epochs: ${scaled:2,3,10}
offer_as_stage: false
