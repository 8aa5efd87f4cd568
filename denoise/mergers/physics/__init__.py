"""Waveforms, detector responses, parameter conversions and priors of compact binaries."""
