# Makes the recipe under `filter` a stage that runs first, on the experiment's data.
defaults:
  - /optimizer@filter.optimizer: adamw
  - /scheduler@filter.scheduler: cosine
  - /callbacks@filter.callbacks: none
  - _self_

stages: [filter]
filter:
  # A filter's model.ckpt, to use in place of training one.
  checkpoint: null
  data:
    root: ${data.root}
    skip_missing: ${data.skip_missing}
    population: ${data.population}
    approximant: ${data.approximant}
    workers: ${data.workers}
    preprocessing: ${data.preprocessing}
