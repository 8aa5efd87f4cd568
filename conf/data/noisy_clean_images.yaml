defaults:
  - images

_target_: denoise.mergers.data.image_pairs.NoisyCleanPairs
population: ${scaled:g2net,g2net,paper}
signals:
  train: ${scaled:64,4096,130000}
  val: ${scaled:24,256,10000}
  test: ${scaled:24,512,10000}
batch_size: ${scaled:8,16,32}
epoch_size: ${scaled:16,2048,null}
curriculum:
  loudness: ${scaled:1.5,1.0,1.0}
  factor: 0.8
  patience: ${scaled:1,2,2}
  min_progress: ${scaled:0.03,0.03,0.005}
  min_overlap: ${scaled:0.0,0.7,0.7}
