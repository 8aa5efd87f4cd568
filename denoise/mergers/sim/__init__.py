"""Simulated mergers, detectors and glitches."""
