kind: strain_classifier
network:
  kind: resnet1d
  detectors: 2
  widths: ${scaled:[4],[16,32,32,64,64],[48,64,96,128,128]}
  blocks: ${scaled:1,1,2}
rarity: 50
lr: 2e-3
weight_decay: 0.01
keep: last
