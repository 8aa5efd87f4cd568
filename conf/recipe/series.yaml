evaluation: denoise.series.evaluation
trainer:
  max_epochs: ${scaled:2,10,100}
  gradient_clip_val: 1.0
