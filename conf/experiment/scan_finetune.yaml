# @package _global_
# Fine-tune the shipped search network on the strain at `data.root`.
# With no strain, the simulation stands in for it, and the report says so.
defaults:
  - coherent_scan

stages: [pretrain]
pretrain:
  checkpoint: ${shipped:scan.ckpt}
  trainer: {}
model:
  lr: 2e-4
trainer:
  max_epochs: ${scaled:2,2,4}
offer_as_stage: false
