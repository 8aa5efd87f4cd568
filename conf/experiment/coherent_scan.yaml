# @package _global_
# The coherent search network, for real strain with glitches.
defaults:
  - /data: scan_windows
  - /model: coherent_search
  - _self_

evaluation: denoise.mergers.evaluation.coherent
offer_as_stage: true
trainer:
  max_epochs: ${scaled:2,10,10}
  gradient_clip_val: 1.0
