defaults:
  - /data: labelled_images
  - /model: effnet

evaluation: denoise.mergers.evaluation.detection
trainer:
  max_epochs: ${scaled:2,12,10}
