defaults:
  - strain

_target_: denoise.mergers.data.whitened.WhitenedStrain
preprocessing:
  kind: whitener
  detectors: [H1, L1, V1]
# Precession and higher modes, which the filters do not start with.
approximant: ${scaled:IMRPhenomXAS,IMRPhenomXPHM,IMRPhenomXPHM}
signals:
  train: ${scaled:64,4096,8192}
  val: ${scaled:24,1024,2048}
  test: ${scaled:24,2048,2048}
inject: false
batch_size: ${scaled:16,128,128}
epoch_size: ${scaled:32,16384,65536}
