"""Detection of prior filtering (high-pass, band-pass or whitening) from the spectrum of strain.

A filter attenuates noise and signal alike. A search that used the filtered ASD as the detector's would give
most weight to the stopband, where no signal remains.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from denoise.mergers.dsp.tapers import compute_taper

EXAMINED_BAND_HZ = (17.0, 450.0)
"""Band in Hz that is examined. A filter whose passband covers it is ignored."""
SENSITIVE_BAND_HZ = (50.0, 250.0)
"""Band in which every detector is most sensitive."""
STOPBAND_RATIO = 0.4
"""A bin is in the stopband if its ASD is below this fraction of the lowest plausible detector ASD."""
SMOOTHING_WIDTH_HZ = 4.0
CALIBRATED_ASD_RANGE = (1e-27, 1e-15)
"""Bounds in 1/√Hz on the ASD of calibrated strain within `SENSITIVE_BAND_HZ`."""
MAX_WHITE_DECILE_RATIO = 1.6
"""In a whitened spectrum, the ninth decile of the ASD is within this factor of the first."""
MIN_EDGE_RATIO = 1.25
"""Minimum ratio of the upper to the lower edge of a usable band."""
STOPBAND_GAIN = 1e-4
"""Relative whitening gain outside the passband. At zero, the ASD would be infinite."""
RELATIVE_TRANSITION_WIDTH = 0.08
"""Width of the taper in `Band.compute_gain`, as a fraction of the edge frequency."""


class Band(NamedTuple):
    """The passband and the units of one detector's data."""

    low: float = 0.0
    high: float = math.inf
    """Passband edges in Hz: 0 and infinity if no filter is detected."""
    whitened: bool = False
    calibrated: bool = True
    """Whether the data is in units of strain. Whitened data never is."""

    @property
    def is_empty(self) -> bool:
        """Whether the passband has no usable overlap with `SENSITIVE_BAND_HZ`."""
        return min(self.high, SENSITIVE_BAND_HZ[1]) < MIN_EDGE_RATIO * max(self.low, SENSITIVE_BAND_HZ[0])

    def compute_gain(self, frequencies: np.ndarray) -> np.ndarray:
        """Return the gain at `frequencies` in Hz: 1 in the passband, 0 outside, and tapered to suit an FIR
        filter."""
        rising = (frequencies / self.low - 1) / RELATIVE_TRANSITION_WIDTH if self.low else np.inf
        falling = (1 - frequencies / self.high) / RELATIVE_TRANSITION_WIDTH
        return compute_taper(np.minimum(rising, falling))


def compute_typical_asd(frequencies: np.ndarray) -> np.ndarray:
    """Approximate the ASD of Advanced LIGO's first runs in 1/√Hz, at `frequencies` in Hz.

    It is assumed for whitened data, whose original ASD is unknown.
    """
    clipped = frequencies.clip(1)
    return 5e-24 * np.sqrt((30 / clipped) ** 10 * 9 + (60 / clipped) ** 3 + 0.8 + (clipped / 400) ** 2)


def detect_band(asd: np.ndarray, frequencies: np.ndarray) -> Band:
    """Detect the passband and the units from one detector's `asd` (bins,), at uniform `frequencies` in Hz."""
    width = round(SMOOTHING_WIDTH_HZ / (frequencies[1] - frequencies[0])) // 2 * 2 + 1
    is_examined = (frequencies >= EXAMINED_BAND_HZ[0]) & (frequencies <= EXAMINED_BAND_HZ[1])
    smoothed = ndimage.median_filter(asd, width, mode="nearest")[is_examined]
    examined_hz = frequencies[is_examined]
    is_sensitive = (examined_hz >= SENSITIVE_BAND_HZ[0]) & (examined_hz <= SENSITIVE_BAND_HZ[1])
    if smoothed[is_sensitive].max() < CALIBRATED_ASD_RANGE[0]:
        return Band(EXAMINED_BAND_HZ[1], EXAMINED_BAND_HZ[1])
    calibrated = bool(np.median(smoothed[is_sensitive]) < CALIBRATED_ASD_RANGE[1])
    if not calibrated:
        low, high = _find_edges(smoothed, np.ones(len(examined_hz)), examined_hz, is_sensitive)
        deciles = np.quantile(np.interp(_get_log_frequencies(low, high), examined_hz, smoothed), [0.1, 0.9])
        if deciles[1] < MAX_WHITE_DECILE_RATIO * deciles[0]:
            return Band(low, high, whitened=True, calibrated=False)
    # Below its most sensitive band, the ASD of every ground-based detector rises at least this steeply.
    min_shape = np.sqrt(1 + (35 / examined_hz) ** 4)
    return Band(*_find_edges(smoothed, min_shape, examined_hz, is_sensitive), calibrated=calibrated)


def _get_log_frequencies(low: float, high: float) -> np.ndarray:
    return np.geomspace(max(low, EXAMINED_BAND_HZ[0]), min(high, EXAMINED_BAND_HZ[1]), 100)


def _find_edges(
    smoothed: np.ndarray, shape: np.ndarray, frequencies: np.ndarray, is_sensitive: np.ndarray
) -> tuple[float, float]:
    """Find the passband edges in Hz: where the `smoothed` ASD stops rising next to each stopband."""
    excess = smoothed / shape
    level = np.median(excess[is_sensitive & (excess > 0.1 * np.quantile(excess[is_sensitive], 0.9))])
    center = np.median(frequencies[is_sensitive & (excess >= level)])
    stopband = frequencies[excess < STOPBAND_RATIO * level]

    def find_shoulder(first: float, last: float, quantile: float) -> np.ndarray:
        in_range = (frequencies >= first) & (frequencies <= last)
        return frequencies[in_range & (smoothed >= 0.85 * np.quantile(smoothed[in_range], quantile))]

    below, above = stopband[stopband < center], stopband[stopband > center]
    # The spectrum is steep at the lower edge, so the shoulder is its peak. At the upper edge it is nearly
    # flat.
    low = find_shoulder(below[-1], 1.6 * below[-1], 0.9)[0] if below.size else 0.0
    high = find_shoulder(above[0] / 1.4, above[0], 0.6)[-1] if above.size else math.inf
    return float(low), float(high)
