"""Estimation of a sensor's noise floor from a series that also holds signal.

The model is white noise, flicker noise and a first-order Gauss-Markov process, through a low-pass filter or a
first difference. The data are the levels of `minimum_statistics.py`. Each band either equals the floor within
its error, or exceeds it by any amount because of stationary signal. The result is the posterior mean of the
log floor under that mixture, so broad peaks, resonances and slopes steeper than flicker are never classified
as noise. docs/cleaning.md gives the sources.
"""

from collections.abc import Sequence

import numpy as np
from scipy import signal, special

from denoise.series.dsp.minimum_statistics import WHITE, StationaryLevels, estimate_stationary_levels
from denoise.series.dsp.spectra import TINY, NoiseSpectrum, estimate_robust_std, make_log_grid

PRIOR_DRAW_COUNT = 12_000
MODEL_RELATIVE_ERROR = 0.07
"""The relative deviation of a real floor from the model."""
SIGNAL_ODDS = 0.08
"""The likelihood ratio of a band above the floor to one exactly on it."""
PASSBAND_EDGE = 0.33
"""In cycles per sample. Above it, an anti-aliasing filter may attenuate a band by any amount."""
MAX_STATIONARY_RATIO, MAX_ROLLOFF_RATIO = 1.4, 10.0
"""Filtered noise is stationary in its roll-off. If the high bands' mean power exceeds their stationary level
by the first ratio, the roll-off is signal, and the floor's power falls by at most the second."""
MIN_SPECTROGRAM_SAMPLES = 2048
"""With fewer samples, a spectrogram has too few cells between transients."""


def estimate_noise_floor(segments: Sequence[np.ndarray]) -> NoiseSpectrum:
    """Return the PSD of the sensor's noise, from (samples,) `segments` that may hold signal."""
    floor = WHITE
    for _ in range(2):  # the second pass corrects for the slope within each band
        floor = fit_floor_model(estimate_stationary_levels(segments, floor))
    if max(values.size for values in segments) >= MIN_SPECTROGRAM_SAMPLES:
        return floor
    # Robust variances of differences bound the floor: low orders reject steps, high orders curves.
    frequency, fraction = np.linspace(0, 0.5, 257), 1.0
    for order in (1, 2, 6):
        observed = estimate_robust_std(np.concatenate([np.diff(values, order) for values in segments])) ** 2
        expected = np.mean(floor(frequency) * (2 * np.sin(np.pi * frequency)) ** (2 * order))
        fraction = min(fraction, 1.3 * observed / expected)  # 1.3 allows for the sampling error
    # Low side lobes give a bound between tones. The quartile is noisy, so its margin is larger.
    bins, power = signal.periodogram(max(segments, key=len), window=("kaiser", 9))
    fraction = min(fraction, 4 * np.quantile(power / (2 * floor(bins)), 0.25) / np.log(4 / 3))
    return floor.multiply(lambda _: np.array(fraction))


def fit_floor_model(levels: StationaryLevels) -> NoiseSpectrum:
    """Return the posterior mean floor for the stationary `levels`."""
    log_levels, errors = np.log(levels.densities), np.hypot(levels.errors, MODEL_RELATIVE_ERROR)
    # In a non-stationary band, even the lowest cells probably hold signal.
    odds = SIGNAL_ODDS * np.clip(levels.means / levels.densities, 1, 100) ** 0.4
    # A band with a large error matches any floor by chance, so it gets less weight.
    odds *= np.sqrt(errors / MODEL_RELATIVE_ERROR)
    passband = levels.frequencies <= max(PASSBAND_EDGE, levels.frequencies[0])

    grid = make_log_grid(levels.frequencies[0] / 2, 6)
    shapes, on_grid = np.split(
        _draw_prior_shapes(np.append(levels.frequencies, grid)), [log_levels.size], axis=1
    )
    # Each shape is scaled to touch the lowest band, and then fitted by reweighted least squares.
    # Every second shape starts further above the lowest band, which may be low by chance.
    margin = np.resize([1, 3.5], (PRIOR_DRAW_COUNT, 1))
    log_scales = np.min((log_levels + margin * errors - shapes)[:, passband], axis=1, keepdims=True)
    for _ in range(3):
        distance = (log_levels - shapes - log_scales) / errors
        # A level is a minimum of several estimates, so its lower tail is heavy: Student's t with 5 degrees.
        on_floor = np.exp(-np.where(distance > 0, distance**2 / 2, 3 * np.log1p(distance**2 / 5)))
        off_floor = np.where((distance > 0) | ~passband, odds, 0)
        weights = on_floor / (on_floor + off_floor + TINY) / errors**2 + 1e-9
        log_scales += np.sum(weights * distance * errors, 1, keepdims=True) / weights.sum(1, keepdims=True)
    evidence = np.log(on_floor + off_floor * (1 - on_floor) + TINY).sum(axis=1)
    is_high = levels.frequencies >= min(0.1, levels.frequencies[-1])
    if np.median((levels.means / levels.densities)[is_high]) > MAX_STATIONARY_RATIO:
        rolloff = on_grid[:, np.searchsorted(grid, 0.03)] - on_grid[:, np.searchsorted(grid, PASSBAND_EDGE)]
        evidence[rolloff > np.log(MAX_ROLLOFF_RATIO)] = -np.inf
    posterior = special.softmax(evidence)
    floor = NoiseSpectrum.from_arrays(grid, np.exp(posterior @ (on_grid + log_scales)))

    # Move towards the measured levels where they are precise and consistent with the floor.
    excess = log_levels - np.log(floor(levels.frequencies))
    correction = excess * (MODEL_RELATIVE_ERROR / errors) ** 2 * special.expit(2 * (2.5 - excess / errors))
    grid = np.union1d(grid, levels.frequencies)
    return NoiseSpectrum.from_arrays(grid, floor(grid)).multiply(
        NoiseSpectrum.from_arrays(levels.frequencies, np.exp(correction))
    )


def _draw_prior_shapes(frequency: np.ndarray) -> np.ndarray:
    """Return the log PSDs of a fixed sample of the prior, (draws, frequencies)."""
    rng = np.random.default_rng(0)

    def draw_presence(probability: float) -> np.ndarray:
        return rng.random((PRIOR_DRAW_COUNT, 1)) < probability

    def draw_log_uniform(low: float, high: float) -> np.ndarray:
        return low * (high / low) ** rng.random((PRIOR_DRAW_COUNT, 1))

    flicker = draw_presence(0.35) * (draw_log_uniform(1e-3, 1) / frequency) ** draw_log_uniform(0.6, 1.2)
    markov = (
        draw_presence(0.2)
        * draw_log_uniform(0.5, 12)
        / (1 + (np.sin(np.pi * frequency) / (np.pi * draw_log_uniform(0.012, 0.2))) ** 2)
    )
    zero = draw_presence(0.12) * (1 - draw_log_uniform(0.2, 0.9))
    differencing = 1 + zero**2 - 2 * zero * np.cos(2 * np.pi * frequency)
    low_pass = 1 + draw_presence(0.45) * (frequency / draw_log_uniform(0.08, 0.8)) ** (
        1 + draw_log_uniform(1, 16)
    )
    return np.log((1 + flicker + markov) * differencing / low_pass)
