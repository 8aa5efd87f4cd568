"""Power spectral density (PSD) estimation, from a continuous series or from many short noise samples."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from scipy import fft, ndimage, signal, stats
from torch import Tensor

from denoise.mergers.dsp.backend import get_fft_module
from denoise.mergers.dsp.tapers import get_tukey_window

TARGET_AVERAGE_COUNT = 1500
"""Periodogram values to average in each bin. An estimate from n values loses 1/(2n) of the SNR."""
MAX_RELATIVE_SMOOTHING = 0.03
"""Maximum standard deviation of the smoothing kernel over the frequency: PSDs curve most at low frequency."""
FLOOR_WIDTH_HZ = 6.0
"""Width of the running median that separates spectral lines from the noise floor."""
LINE_FALSE_ALARM_PROBABILITY = 1e-3
OUTLIER_SIGMAS = 4.0
"""A segment is rejected if its power in any octave exceeds the median by this many standard deviations."""
OCTAVE_EDGES_HZ = (10, 20, 40, 80, 160, 320, 640)


def compute_periodograms[A: (np.ndarray, Tensor)](segments: A, window: A, rate: float) -> A:
    """Compute one-sided periodograms. The DC and Nyquist bins are doubled like the others.

    Args:
        segments: Series of shape (..., samples). Strain must be float64, as its square underflows float32.
        window: Window of shape (samples,).
        rate: Sample rate in Hz.

    Returns:
        PSDs in 1/Hz, shape (..., samples // 2 + 1).
    """
    spectra = get_fft_module(segments).rfft(segments * window)
    return (spectra.real**2 + spectra.imag**2) * (2 / rate / (window**2).sum())


def compute_upper_median(periodograms: np.ndarray) -> np.ndarray:
    """Return the upper median (bins,) of `periodograms` (segments, bins), 5 times faster than `np.median`."""
    return np.sort(periodograms, 0)[len(periodograms) // 2]


def find_lines(
    psd: np.ndarray, segment_count: int, floor_bins: int, false_alarm_probability: float, mode: str
) -> tuple[np.ndarray, np.ndarray]:
    """Separate the spectral lines of a PSD from its noise floor.

    Args:
        psd: Mean of `segment_count` periodograms, shape (bins,).
        floor_bins: Width of the running median that estimates the floor.
        false_alarm_probability: Probability that a bin of the floor is classified as a line.
        mode: Boundary mode of `scipy.ndimage.median_filter`.

    Returns:
        The floor, corrected for the median's bias, and a boolean mask of the lines, both of shape (bins,).
    """
    distribution = _build_error_distribution(segment_count)
    floor = ndimage.median_filter(psd, floor_bins, mode=mode) / distribution.median()
    return floor, psd > floor * distribution.isf(false_alarm_probability)


def estimate_asd(strain: np.ndarray, rate: float, segment_seconds: float = 2.0) -> np.ndarray:
    """Estimate the amplitude spectral density (ASD) by Welch's method, with outlier rejection and smoothing.

    Segments that contain transients are rejected, and the mean of the rest is smoothed between the spectral
    lines. Detector noise has no dips, so notches are interpolated over; they remain notches after whitening.

    Args:
        strain: Series of shape (samples,), at least one segment long.
        rate: Sample rate in Hz.
        segment_seconds: Length of the Hann-windowed segments, which overlap by half.

    Returns:
        One-sided ASD in 1/√Hz, from 0 Hz to `rate / 2` in steps of `1 / segment_seconds`.
    """
    length = round(segment_seconds * rate)
    windows = np.lib.stride_tricks.sliding_window_view(np.asarray(strain, np.float64), length)
    segments = windows[:: length // 2]
    periodograms = compute_periodograms(segments, signal.windows.hann(length, sym=False), rate)
    periodograms = periodograms.clip(np.finfo(float).tiny)
    frequencies = fft.rfftfreq(length, 1 / rate)
    accepted = _reject_transients(periodograms, frequencies)
    return np.sqrt(_smooth_between_lines(accepted.mean(0), len(accepted), frequencies))


def _build_error_distribution(segment_count: int) -> Any:
    """Return the distribution of a mean of `segment_count` periodograms, divided by the true PSD."""
    return stats.gamma(segment_count, scale=1 / segment_count)


def _reject_transients(periodograms: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Return the rows of `periodograms` (segments, bins) that have no excess power in any octave."""
    edges = np.searchsorted(frequencies, [edge for edge in OCTAVE_EDGES_HZ if edge <= frequencies[-1]])
    # Cube roots of such sums are approximately normal (Wilson and Hilferty 1931).
    levels = np.cbrt(np.add.reduceat(periodograms / compute_upper_median(periodograms), edges, 1)[:, :-1])
    levels /= np.median(levels, 0)
    # Adjacent bins of a Hann window are correlated, which doubles the variance of their sum.
    sigma = np.maximum(np.sqrt(2 / np.diff(edges)) / 3, stats.median_abs_deviation(levels, scale="normal"))
    excess = ((levels - 1) / sigma).max(1)
    return periodograms[excess <= max(OUTLIER_SIGMAS, np.median(excess))]


def _smooth_between_lines(psd: np.ndarray, segment_count: int, frequencies: np.ndarray) -> np.ndarray:
    """Smooth `psd`, a mean of `segment_count` periodograms, with a Gaussian kernel. Lines are unchanged."""
    delta_f, distribution = frequencies[1], _build_error_distribution(segment_count)
    floor_bins = round(FLOOR_WIDTH_HZ / delta_f) // 2 * 2 + 1
    floor, is_line = find_lines(psd, segment_count, floor_bins, LINE_FALSE_ALARM_PROBABILITY, "nearest")
    # Extend each line over the adjacent bins that exceed the floor's 90th percentile.
    is_line = ndimage.binary_propagation(is_line, mask=psd > floor * distribution.isf(0.1))
    is_notch = psd < floor * min(0.5, distribution.ppf(LINE_FALSE_ALARM_PROBABILITY))

    max_sigma = MAX_RELATIVE_SMOOTHING * frequencies.clip(delta_f) / delta_f
    sigma = np.minimum(TARGET_AVERAGE_COUNT / segment_count / np.sqrt(np.pi), max_sigma)
    radius = int(np.ceil(3 * sigma.max()))
    kernels = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma[:, None]) ** 2)

    def apply_kernels(values: np.ndarray) -> np.ndarray:
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(values, radius, "edge"), 2 * radius + 1)
        return (windows * kernels).sum(1) / kernels.sum(1)

    # Smoothing the logarithm follows steep slopes. The second pass removes its bias where the PSD curves.
    trend = np.exp(apply_kernels(np.log(floor)))
    smoothed = trend * apply_kernels(np.where(is_line | is_notch, floor, psd) / trend)
    # At a discontinuity, such as a filter's edge, the running median is more accurate.
    is_consistent = np.abs(np.log(smoothed / floor)) < np.log(distribution.isf(LINE_FALSE_ALARM_PROBABILITY))
    return np.where(is_line, psd, np.where(is_consistent, smoothed, floor))


def compute_tukey_periodograms(strain: Tensor, rate: float) -> Tensor:
    """Compute float64 PSDs in 1/Hz of `strain` (..., samples) at `rate` Hz, with the whitening window."""
    strain, window = strain.double(), get_tukey_window(strain.shape[-1], strain.device).double()
    return compute_periodograms(strain - strain.mean(-1, keepdim=True), window, rate)


def estimate_mean_asd(batches: Iterable[Tensor], rate: float) -> Tensor:
    """Estimate the ASD (detectors, bins) in 1/√Hz from noise batches (n, detectors, samples) at `rate` Hz.

    Unlike `estimate_asd`, it neither rejects nor smooths, and it uses the window of `whiten_samples`.
    So it keeps that window's spectral leakage, which whitening must divide out too.
    """
    total, count = torch.zeros(()), 0
    for strain in batches:
        total, count = total + compute_tukey_periodograms(strain, rate).sum(0), count + len(strain)
    return (total / count).sqrt().float()
