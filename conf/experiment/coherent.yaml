# @package _global_
# One network on the whitened series of all detectors: a score, the merger time and the waveforms.
defaults:
  - /recipe/coherent@_global_

offer_as_stage: true
