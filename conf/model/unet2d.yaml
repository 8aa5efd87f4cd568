kind: unet2d
width: ${scaled:4,16,32}
levels: ${scaled:2,4,6}
lr: ${scaled:2e-3,2e-3,3e-4}
