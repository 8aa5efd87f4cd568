"""Detector names, and the sample rates and window length of the merger models."""

from collections.abc import Sequence

from denoise.errors import DenoiseError

DETECTORS = ("H1", "L1", "V1")
WINDOW_SECONDS = 2.0
G2NET_RATE_HZ = 2048
"""Sample rate of raw strain in Kaggle's files and in the simulation."""
G2NET_SAMPLES = int(WINDOW_SECONDS * G2NET_RATE_HZ)
WHITENED_RATE_HZ = 1024
"""Sample rate of whitened strain in Hz."""


def get_detector_indices(detectors: Sequence[str]) -> list[int]:
    """Return each name's index in `DETECTORS`. Raise `DenoiseError` for an unknown or repeated one."""
    if not detectors or len(set(detectors)) < len(detectors) or not set(detectors) <= set(DETECTORS):
        raise DenoiseError(
            f"The detectors {list(detectors)} must be distinct ones of {', '.join(DETECTORS)}."
        )
    return [DETECTORS.index(name) for name in detectors]
