# @package _global_
# A plain ResNet on whitened H1 and L1, for real strain: the baseline, and the example for your own network.
defaults:
  - /data: scan_windows
  - /model: resnet
  - _self_

evaluation: denoise.mergers.evaluation.detection
data:
  preprocessing:
    detectors: [H1, L1]
  muted_share: 0.02
trainer:
  # At laptop scale, as long as coherent_scan takes.
  max_epochs: ${scaled:2,60,10}
  gradient_clip_val: 1.0
