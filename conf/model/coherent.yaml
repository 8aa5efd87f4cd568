kind: coherent
population: ${data.population}
filters: ${scaled:8,64,64}
beams: ${scaled:16,256,256}
# The merger times that are searched, in seconds into the sample; null for those of the population.
window: null
seconds: 1.0
peaks: 6
filters_per_peak: 3
hidden: 48
# The denser filters and beams of the local fit, which gives the waveform.
fit_filters: ${scaled:12,768,768}
fit_beams: ${scaled:16,2048,2048}
waveform_weight: 1.0
lr: 4e-3
