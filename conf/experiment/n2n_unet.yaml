# @package _global_
# The Noise2Noise filter of CWT images, alone.
defaults:
  - /recipe/n2n@_global_

offer_as_stage: true
