defaults:
  - /data: detector_pair_images
  - /model: unet2d_difference

evaluation: denoise.mergers.evaluation.image_filter
trainer:
  max_epochs: ${scaled:2,12,10}
  max_steps: -1
  gradient_clip_val: 1.0
