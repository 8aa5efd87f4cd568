"""A few seconds of whitened data from all detectors, in the frequency domain."""

from dataclasses import dataclass

import numpy as np

from denoise.mergers.dsp.matched_filter import whiten_templates

SAMPLE_RATE_HZ = 2048
"""Sample rate in Hz of whitened series. Glitches extend to higher frequencies than the signals do."""
BAND_HZ = (20.0, 1000.0)
MAX_SIGNAL_FREQUENCY_HZ = 512.0
"""Upper limit of the signal likelihood. The lightest binary has under 2% of its power above it."""
TIME_WINDOW_SECONDS = 0.2
"""Maximum difference between the requested time and a reported merger."""


@dataclass(frozen=True)
class Segment:
    """Whitened spectra (detectors, bins) over `BAND_HZ`, scaled so that a signal's norm is its optimal
    SNR."""

    detectors: tuple[str, ...]
    start: float
    """In GPS seconds. All other times are relative to it."""
    seconds: int
    data_start: float
    """The time from which every detector has data."""
    data: np.ndarray
    gain: np.ndarray
    """Factor that whitens a spectrum in strain/Hz. It is 0 outside a detector's band."""
    line_gain: np.ndarray
    """Continuum ASD divided by the ASD: about 1, and lower at spectral lines."""

    @property
    def frequencies(self) -> np.ndarray:
        """Frequency of each bin in Hz."""
        return get_band_frequencies(self.seconds)

    @property
    def signal_bins(self) -> slice:
        """The bins up to `MAX_SIGNAL_FREQUENCY_HZ`."""
        return slice(round((MAX_SIGNAL_FREQUENCY_HZ - BAND_HZ[0]) * self.seconds))

    def whiten_templates(self, spectra: np.ndarray) -> np.ndarray:
        """Convert `spectra` (n, signal bins) to whitened unit-norm templates (detectors, n, signal bins)."""
        return whiten_templates(
            spectra, (self.gain[:, self.signal_bins] / self.gain.max()).astype(np.float32)
        )[0]


def get_band_bins(seconds: int) -> slice:
    """Return the bins of `BAND_HZ` in the real FFT of `seconds` of data."""
    return slice(round(BAND_HZ[0] * seconds), round(BAND_HZ[1] * seconds))


def get_band_frequencies(seconds: int) -> np.ndarray:
    """Return the frequencies in Hz of `get_band_bins(seconds)`."""
    bins = get_band_bins(seconds)
    return np.arange(bins.start, bins.stop) / seconds
