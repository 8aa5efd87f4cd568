"""Unsupervised adaptation to the noise spectrum of the input, from one sample or from thousands."""

import numpy as np
from scipy import ndimage

from denoise.mergers.dsp.band import STOPBAND_GAIN, Band, detect_band
from denoise.mergers.dsp.spectrum import compute_upper_median, find_lines
from denoise.mergers.dsp.whitening import WHITENING_BAND_HZ

TARGET_AVERAGE_COUNT = 200
"""Periodogram values to average in each bin. Their error of about 7% loses under 0.5% of the SNR."""
FLOOR_BINS = 41
"""Minimum width of the running median that estimates the noise floor: much wider than any spectral line."""
LINE_FALSE_ALARM_PROBABILITY = 1e-4
MAX_POWER_RATIO = 1.25
"""Samples whose power exceeds the median by this factor contain a signal or a glitch, and are rejected."""
BAND_AVERAGE_COUNT = 60
"""Periodogram values in each bin for band detection. With fewer, a random dip could be taken for a filter."""
NOTCH_DEPTH, NOTCH_BINS = 0.6, 21
"""An ASD below this fraction of its running median over this many bins has been notch-filtered."""


def estimate_psd_ratio(
    whitened_power: np.ndarray, duration: float, band: tuple[float, float] = WHITENING_BAND_HZ
) -> np.ndarray:
    """Estimate the ratio of the measured to the expected PSD of one detector.

    Args:
        whitened_power: Periodograms divided by the expected PSD, shape (samples, bins).
        duration: Length of each sample in seconds.
        band: Frequencies in Hz within which to estimate the ratio.

    Returns:
        The ratio, shape (bins,). It is 1 outside `band` and outside the whitening band.
    """
    frequencies = np.arange(whitened_power.shape[-1]) / duration
    in_band = (frequencies >= max(band[0], WHITENING_BAND_HZ[0])) & (
        frequencies <= min(band[1], WHITENING_BAND_HZ[1])
    )
    power = whitened_power[:, in_band]
    excess = (power / compute_upper_median(power)).mean(1)
    accepted = power[excess <= MAX_POWER_RATIO * np.median(excess)]
    count, mean = len(accepted), accepted.mean(0)

    # With few samples, smooth over frequency. Lines are excluded from the smoothing and then restored.
    width = TARGET_AVERAGE_COUNT // count // 2 * 2 + 1
    floor, is_line = find_lines(mean, count, max(width, FLOOR_BINS), LINE_FALSE_ALARM_PROBABILITY, "reflect")
    smoothed = ndimage.uniform_filter1d(np.where(is_line, floor, mean), width)

    ratio = np.ones(len(frequencies))
    ratio[in_band] = np.where(is_line, mean, smoothed)
    return ratio


def is_consistent_with_unity(ratio: np.ndarray, sample_count: int) -> bool:
    """Return whether a `estimate_psd_ratio` from `sample_count` samples is consistent with 1."""
    return bool(np.mean(np.log(ratio[ratio != 1]) ** 2) < 0.005 + 3 / max(sample_count, TARGET_AVERAGE_COUNT))


def detect_band_from_periodograms(power: np.ndarray, duration: float) -> Band:
    """Detect the passband from one detector's periodograms (samples, bins), in 1/Hz, of `duration`
    seconds."""
    median = compute_upper_median(power)
    smoothed = ndimage.median_filter(median, BAND_AVERAGE_COUNT // len(power) // 2 * 2 + 1, mode="nearest")
    return detect_band(np.sqrt(smoothed).clip(np.finfo(float).tiny), np.arange(len(smoothed)) / duration)


def restrict_asd_to_band(asd: np.ndarray, band: Band, duration: float) -> np.ndarray:
    """Raise a measured `asd` (bins,) wherever a filter has removed the noise, and with it any signal.

    Notches are interpolated over, and bins outside `band` get a gain of `STOPBAND_GAIN`. Bins are `1 /
    duration` Hz apart.
    """
    running_median = ndimage.median_filter(asd, NOTCH_BINS, mode="nearest")
    interpolated = np.where(asd < NOTCH_DEPTH * running_median, running_median, asd)
    # Samples are whitened circularly, which allows hard band edges. Tapered edges would lose SNR.
    in_band = band.compute_gain(np.arange(len(asd)) / duration) > 0
    return np.where(in_band, interpolated, np.median(interpolated[in_band]) / STOPBAND_GAIN)
