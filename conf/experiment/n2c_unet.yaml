# @package _global_
# The Noise2Clean filter of CWT images, alone.
defaults:
  - /recipe/n2c@_global_

offer_as_stage: true
