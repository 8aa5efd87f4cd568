kind: unet1d
width: ${scaled:4,16,48}
levels: ${scaled:2,6,8}
dropout: 0.02
lr: ${scaled:3e-3,3e-3,1e-3}
