model:
  layers: last
  lr: 1e-3
trainer:
  max_epochs: ${scaled:2,3,10}
