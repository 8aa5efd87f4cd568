defaults:
  - /data: whitened
  - /model: coherent

evaluation: denoise.mergers.evaluation.coherent
trainer:
  max_epochs: ${scaled:2,8,8}
  max_steps: -1
  gradient_clip_val: 1.0
