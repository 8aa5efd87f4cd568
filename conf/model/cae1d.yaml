kind: cae1d
window: ${data.window}
width: ${scaled:4,16,48}
levels: ${scaled:2,3,4}
hidden: ${scaled:8,256,1024}
dropout: 0.02
lr: ${scaled:3e-3,1e-3,3e-4}
