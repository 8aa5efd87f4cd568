# Whitened windows as `scan` sees them: chirp masses from 6 to 100, any noise curve, and glitches.
defaults:
  - whitened

_target_: denoise.mergers.data.glitch_augmented.GlitchAugmentedDataModule
population: detectable
# The fraction of noise samples that hold a merger in one detector alone.
muted_share: 0.0
signals:
  train: ${scaled:64,4096,32768}
  val: ${scaled:24,256,1024}
  test: ${scaled:24,512,1024}
batch_size: ${scaled:16,128,512}
epoch_size: ${scaled:32,8192,131072}
