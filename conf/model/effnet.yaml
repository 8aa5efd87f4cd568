kind: effnet_classifier
backbone:
  kind: timm
  name: ${scaled:efficientnet_b0.ra_in1k,efficientnet_b0.ra_in1k,tf_efficientnet_b7.ra_in1k}
  # imagenet, the path of a weights file, or null.
  weights: imagenet
layers: all
lr: ${scaled:2e-3,2e-3,3e-4}
weight_decay: 0.01
