defaults:
  - images

_target_: denoise.mergers.data.detection.LabelledStrain
# With a root: train on simulated signals in its negatives, and not on its positives.
inject: false
batch_size: ${scaled:16,64,64}
epoch_size: ${scaled:32,16384,null}
