defaults:
  - strain

preprocessing:
  kind: chirp_imager
  detectors: [H1, L1]
  rows: ${scaled:16,32,64}
  columns: ${scaled:32,64,128}
  seconds: ${scaled:1,1,2}
  omega: 8
