# A linear warm-up over 5% of the steps (`+scheduler.warmup_fraction`), and a cosine decay to zero.
_target_: denoise.training.optimization.create_warmup_cosine
