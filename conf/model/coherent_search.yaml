kind: coherent_search
population: ${data.population}
filters: ${scaled:8,320,320}
beams: ${scaled:16,256,256}
# The merger times that are searched in training, in seconds into the window; null for the population's.
window: null
summed_filters: 12
hidden: 192
# Glitches a detector in half a second, and the fraction of them that nothing tells from a merger.
glitch_odds: 0.004
mimic_share: 0.005
# The denser filters and beams of the local fit, which gives the waveform.
fit_filters: ${scaled:12,768,768}
fit_beams: ${scaled:16,2048,2048}
waveform_weight: 1.0
lr: 3e-3
# The AUC says little about the rare false alarms that a scan depends on.
keep: last
