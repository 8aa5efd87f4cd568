"""The coherent network, which uses the phase of all detectors jointly."""
