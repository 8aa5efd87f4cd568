"""Power spectral densities.

Frequencies are in cycles per sample. Densities are two-sided: that of white noise equals its variance.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, signal

TINY = 1e-30
HALF_WIDTH_FRACTIONS = (0.01, 0.02, 0.04, 0.08, 0.16, 0.32)
"""The half-widths of the smoothing windows, as fractions of the frequency."""
MIN_RISE_RATIO = 2.0
"""The PSD ratio of the first bin to the fourth, which the scatter of a flat spectrum rarely reaches."""
AGREEMENT_SIGMAS = 2.0
"""Two estimates agree if their intervals of this many standard errors overlap."""


@dataclass(frozen=True)
class NoiseSpectrum:
    """A PSD that is piecewise linear on log-log axes, and constant beyond its end points."""

    frequencies: Sequence[float]
    densities: Sequence[float]

    @staticmethod
    def from_arrays(frequencies: np.ndarray, densities: np.ndarray) -> NoiseSpectrum:
        """Return the PSD through (points,) arrays, stored as lists of positive values."""
        return NoiseSpectrum(frequencies.tolist(), np.maximum(densities, TINY).tolist())

    def __call__(self, frequency: np.ndarray) -> np.ndarray:
        log_frequency = np.log(np.maximum(frequency, TINY))
        return np.exp(np.interp(log_frequency, np.log(self.frequencies), np.log(self.densities)))

    def multiply(self, factor: Callable[[np.ndarray], np.ndarray]) -> NoiseSpectrum:
        """Return this PSD times `factor`, a function of frequency."""
        frequencies = np.array(self.frequencies)
        return self.from_arrays(frequencies, np.array(self.densities) * factor(frequencies))

    def take_maximum(self, other: NoiseSpectrum) -> NoiseSpectrum:
        """Return the pointwise maximum of this PSD and `other`."""
        frequencies = np.union1d(self.frequencies, other.frequencies)
        return self.from_arrays(frequencies, np.maximum(self(frequencies), other(frequencies)))

    @property
    def deviation(self) -> float:
        """The standard deviation on a fixed uniform grid, which scales the input of trained refiners."""
        return float(np.sqrt(self(np.linspace(0, 0.5, 4097)).mean()))

    def compute_variance(self, sample_count: int) -> float:
        """Return the expected variance of a series of `sample_count` samples about its own mean."""
        return float(self(fft.rfftfreq(max(sample_count, 2))[1:]).mean())

    def generate_noise(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Return (size,) Gaussian noise with this PSD."""
        length = fft.next_fast_len(size, real=True)
        spectrum = fft.rfft(rng.standard_normal(length)) * np.sqrt(self(fft.rfftfreq(length)))
        return fft.irfft(spectrum, length)[:size]


def estimate_robust_std(values: np.ndarray) -> float:
    """Return the standard deviation of zero-mean Gaussian `values`, from their median magnitude."""
    return float(np.median(np.abs(values)) / 0.6745)


def compute_periodogram(values: np.ndarray, length: int | None = None, taper: float = 1.0) -> np.ndarray:
    """Return the periodogram of (samples,) `values` at the rfft bins of `length` samples.

    Args:
        length: The FFT length. By default, that of `values`.
        taper: The tapered fraction of the Tukey window: 0 is rectangular, and 1 is Hann.
    """
    window = signal.windows.tukey(values.size + 2, taper)[1:-1]
    centered = values - np.average(values, weights=window)
    return np.abs(fft.rfft(centered * window, length)) ** 2 / (window @ window)


def average_periodograms(segments: Sequence[np.ndarray], length: int) -> np.ndarray:
    """Return the mean periodogram, weighted by segment length, at the rfft bins of `length` samples."""
    periodograms = [compute_periodogram(values, length, 0.5) for values in segments]
    return np.average(periodograms, axis=0, weights=[values.size for values in segments])


def alias_frequency(frequency: np.ndarray | float) -> np.ndarray:
    """Return the frequency in [0, 0.5] at which `frequency` appears after sampling."""
    return np.abs((frequency + 0.5) % 1 - 0.5)


def smooth_spectrum(power: np.ndarray, fraction: float, min_half_width: int) -> np.ndarray:
    """Return the moving average of (bins,) `power`, with a half-width of `fraction` of each frequency.

    Args:
        min_half_width: In bins.
    """
    bins = np.arange(power.size)
    return _average_bins(power, bins, np.maximum(min_half_width, (fraction * bins).astype(int)))[0]


def make_log_grid(lowest: float, points_per_octave: int) -> np.ndarray:
    """Return log-spaced frequencies from `lowest` to the Nyquist frequency."""
    return np.geomspace(lowest, 0.5, max(2, int(points_per_octave * np.log2(0.5 / lowest))))


def estimate_psd(segments: Sequence[np.ndarray]) -> NoiseSpectrum:
    """Return the mean PSD of (samples,) `segments`, smoothed with a bandwidth that adapts to its detail.

    At each frequency, the bandwidth grows while the estimate agrees with all narrower ones: the rule of
    intersecting confidence intervals.
    """
    sizes = [values.size for values in segments]
    length = fft.next_fast_len(max(sizes), real=True)
    power = average_periodograms(segments, length)
    bins = np.unique(np.round(make_log_grid(1 / length, 48) * length).astype(int).clip(1, power.size - 1))
    power[0] = power[1]
    low, high = np.zeros(bins.size), np.full(bins.size, np.inf)
    total, weights = np.zeros(bins.size), np.zeros(bins.size)
    for fraction in HALF_WIDTH_FRACTIONS:
        mean, count = _average_bins(power, bins, (2 + fraction * (bins + 8)).astype(int))
        # 1.25 for the taper.
        spread = np.exp(AGREEMENT_SIGMAS * np.sqrt(1.25 * length / (count * sum(sizes))))
        low, high = np.maximum(low, mean / spread), np.minimum(high, mean * spread)
        weight = np.where(low <= high, count, 0)
        total, weights = total + weight * mean, weights + weight
    return _extrapolate_to_low_frequencies(NoiseSpectrum.from_arrays(bins / length, total / weights))


def _extrapolate_to_low_frequencies(spectrum: NoiseSpectrum) -> NoiseSpectrum:
    """Extend a PSD that still rises towards its lowest frequency as a power law."""
    lowest, density = spectrum.frequencies[0], spectrum.densities[0]
    rise = density / spectrum(lowest * np.arange(4, 16)).max()
    if rise < MIN_RISE_RATIO:
        return spectrum
    exponent = min(2, np.log(rise) / np.log(4))  # no steeper than a random walk
    return NoiseSpectrum(
        [lowest / 1000, *spectrum.frequencies], [float(density * 1000**exponent), *spectrum.densities]
    )


def _average_bins(
    power: np.ndarray, bins: np.ndarray, half_width: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of `power` within `half_width` of each of `bins`, and the number of values in it."""
    low, high = np.maximum(bins - half_width, 0), np.minimum(bins + half_width + 1, power.size)
    tail_sums = np.append(power[::-1].cumsum()[::-1], 0)  # summed from the weak end, for precision
    return np.maximum(tail_sums[low] - tail_sums[high], 0) / (high - low), high - low
