"""Estimation of the stationary background of a series, and adaptation of a known noise PSD to it."""

from collections.abc import Sequence

import numpy as np
from scipy import interpolate, special

from denoise.series.dsp.dct import compute_dct
from denoise.series.dsp.minimum_statistics import WHITE, StationaryLevels, estimate_stationary_levels
from denoise.series.dsp.spectra import AGREEMENT_SIGMAS, NoiseSpectrum, make_log_grid

SHAPE_RELATIVE_ERROR = 0.12
"""The relative change of a noise PSD's shape between recordings."""
MAX_POWER_RATIO = 30.0
"""If all bands exceed the noise PSD by more than this ratio, the excess is signal."""
TREND_INTERVAL_COUNT = 3


def estimate_background_psd(segments: Sequence[np.ndarray]) -> NoiseSpectrum:
    """Return the PSD between transients, from (samples,) `segments` with the longest first."""
    spectrum = WHITE
    for _ in range(2):  # the second pass corrects for the slope within each band
        levels = estimate_stationary_levels(segments, spectrum)
        spectrum = NoiseSpectrum.from_arrays(levels.frequencies, levels.densities)
    # The first DCT coefficients lie below all bands, where transients cannot be separated.
    low_frequency_power = np.mean(compute_dct(segments[0])[1:5] ** 2)
    lowest = 1 / segments[0].size
    return spectrum.take_maximum(
        NoiseSpectrum.from_arrays(lowest * np.array([1, 2, 8]), low_frequency_power * np.array([1, 0.5, 0]))
    )


def extract_drift_psd(background: NoiseSpectrum) -> NoiseSpectrum:
    """Return the part of `background` that falls from its lowest bands at least as fast as 1/f."""
    frequency = make_log_grid(background.frequencies[0], 6)
    is_lowest = frequency < background.frequencies[min(2, len(background.frequencies) - 1)]
    flicker_bound = (
        np.minimum.accumulate(np.where(is_lowest, np.inf, background(frequency) * frequency)) / frequency
    )
    return NoiseSpectrum.from_arrays(frequency, np.minimum(background(frequency), flicker_bound))


def fit_trend(values: np.ndarray) -> np.ndarray:
    """Return the least-squares cubic spline of (samples,) `values`, without their mean."""
    if values.size < 4 * (TREND_INTERVAL_COUNT + 3):
        return np.zeros(values.size)
    time = np.linspace(0, 1, values.size)
    knots = np.pad(np.linspace(0, 1, TREND_INTERVAL_COUNT + 1), 3, "edge")
    return interpolate.make_lsq_spline(time, values - values.mean(), knots)(time)


def rescale_noise_psd(noise: NoiseSpectrum, levels: StationaryLevels, by_band: bool) -> NoiseSpectrum:
    """Return the PSD `noise`, rescaled to the stationary `levels` of a series.

    It is rescaled if most bands differ from it by a common factor and none is significantly below that
    factor. Stationary signal would change the shape of the spectrum instead.

    Args:
        by_band: Also lower the PSD in each band where the series has less power than `noise`.
    """
    log_ratios, errors = (
        np.log(levels.densities / noise(levels.frequencies)),
        np.hypot(levels.errors, SHAPE_RELATIVE_ERROR),
    )
    agrees = np.abs(log_ratios - log_ratios[:, None]) < AGREEMENT_SIGMAS * errors
    support = agrees @ errors**-2 / np.sum(errors**-2)
    below = (
        (log_ratios < log_ratios[:, None] - 2 * AGREEMENT_SIGMAS * errors) @ errors**-2 / np.sum(errors**-2)
    )
    best = np.argmax(support - 3 * below)
    log_factor = np.average(log_ratios, weights=agrees[best] / errors**2)
    if support[best] < (0.5 if log_factor > 0 else 0.7) or log_factor > np.log(MAX_POWER_RATIO):
        log_factor = 0.0
    if not by_band:
        return noise.multiply(
            lambda _: np.exp(log_factor if abs(log_factor) > 2 * SHAPE_RELATIVE_ERROR else 0)
        )
    excess = log_ratios - log_factor
    local = excess * special.expit(-2 * (excess / errors + AGREEMENT_SIGMAS))
    return noise.multiply(NoiseSpectrum.from_arrays(levels.frequencies, np.exp(log_factor + local)))
