defaults:
  - images

_target_: denoise.mergers.data.image_pairs.DetectorPairs
pairs: [[H1, L1]]
fraction: 1.0
inject: false
signals:
  train: ${scaled:64,4096,224000}
  val: ${scaled:24,256,28000}
  test: ${scaled:24,512,28000}
batch_size: ${scaled:16,32,64}
epoch_size: ${scaled:32,8192,null}
