kind: difference_filter
network:
  kind: unet2d
  width: ${scaled:4,16,32}
  levels: ${scaled:2,4,6}
lr: ${scaled:2e-3,2e-3,3e-4}
# Validation RMSE is nearly all the target's own noise: it is flat while the filter still improves.
keep: last
