defaults:
  - /data: noisy_clean_images
  - /model: unet2d

evaluation: denoise.mergers.evaluation.image_filter
trainer:
  max_epochs: ${scaled:2,8,100}
  max_steps: -1
  gradient_clip_val: 1.0
