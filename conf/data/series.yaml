# What all data on one accelerometer series shares.
# The simulation, `paper`, `taiji` or `gracefo`, and its length.
source: paper
samples: ${scaled:15000,150000,150000}
# A CSV, .npy or GRACE file to read instead, its column, and its rate in Hz if it has no times.
root: null
column: null
rate: null
# Choose a member of a GRACE archive, such as ACC1A and C.
product: null
satellite: null
# In seconds; null for the simulation's own, or to find it in a file.
period: null
window: ${scaled:300,1500,1500}
test_share: 0.2
batch_size: ${scaled:4,16,64}
epoch_size: ${scaled:8,4000,16000}
workers: null
