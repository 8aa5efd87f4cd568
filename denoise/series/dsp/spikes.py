"""Detection of spikes of a few samples, as additive outliers of an autoregressive (AR) model.

The model predicts each sample from both sides, so detection works in colored noise and on a varying signal. A
pulse with ringing or excess variance around it is a transient, not a spike.
"""

from dataclasses import astuple, dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg, ndimage, stats

from denoise.series.dsp.spectra import TINY

AR_ORDER, MAX_WIDTH_SAMPLES = 16, 6
INFLUENCE_SAMPLES, PADDING_SAMPLES = AR_ORDER + MAX_WIDTH_SAMPLES, 2 * AR_ORDER
MAX_PASSES = 3
"""A spike affects predictions within `INFLUENCE_SAMPLES`, so adjacent spikes need another pass."""
MAX_FITTED_ROWS = 20_000
MIN_CHI2, CHI2_PER_SAMPLE = 14.0, 6.0
"""The χ² that a spike must explain, and the penalty per sample of width: 4.5 sigma for one sample."""
MAX_VARIANCE_RATIO = 3.0
"""The limit on the variance around a subtracted spike, relative to the local baseline."""
MIN_TAIL_SPIKES = 20
BASELINE_SAMPLES = 201
"""The length of the median filter that estimates the baseline variance."""


@dataclass(frozen=True)
class Spikes:
    """Detected spikes. `starts` holds the (spikes,) indices of their first samples."""

    starts: np.ndarray
    shapes: np.ndarray
    """(spikes, `MAX_WIDTH_SAMPLES`), padded with zeros."""
    significances: np.ndarray
    """In standard deviations."""

    @property
    def heights(self) -> np.ndarray:
        return np.abs(self.shapes).max(axis=1)

    def select(self, keep: np.ndarray) -> Spikes:
        """Return the spikes for which the (spikes,) mask `keep` is true."""
        return Spikes(self.starts[keep], self.shapes[keep], self.significances[keep])

    def to_series(self, size: int) -> np.ndarray:
        """Return the sum of the spikes as a series of `size` samples."""
        indices = self.starts[:, None] + np.arange(MAX_WIDTH_SAMPLES)
        return np.bincount(indices.ravel(), self.shapes.ravel(), size + MAX_WIDTH_SAMPLES)[:size]


def find_spikes(values: np.ndarray) -> Spikes:
    """Return the spikes in (samples,) `values`."""
    if values.size < 8 * AR_ORDER:
        return Spikes(np.zeros(0, int), np.zeros((0, MAX_WIDTH_SAMPLES)), np.zeros(0))
    values = values - values.mean()
    taps = _fit_prediction_filter(values)
    # Symmetric padding gives the first and last samples a two-sided prediction.
    padded = np.pad(values, PADDING_SAMPLES, "symmetric")
    errors = np.convolve(padded, taps, "same")
    # The median of χ²(1).
    baseline = ndimage.median_filter(errors**2, BASELINE_SAMPLES, mode="mirror") / 0.455
    baseline = np.maximum(baseline, np.mean(np.minimum(errors**2, 9 * np.median(baseline))) + TINY)
    passes = []
    for _ in range(MAX_PASSES):
        passes.append(_find_local_maxima(errors, taps, baseline))
        if not passes[-1].starts.size:
            break
        errors -= np.convolve(passes[-1].to_series(padded.size), taps, "same")
    starts, shapes, significances = map(np.concatenate, zip(*map(astuple, passes), strict=True))
    is_isolated = (
        ndimage.uniform_filter1d(errors**2, INFLUENCE_SAMPLES)[starts - AR_ORDER // 4]
        < MAX_VARIANCE_RATIO * baseline[starts]
    )
    # Several passes can fit a short oscillation with adjacent spikes, so limit their total width.
    widths = np.bincount(starts, np.count_nonzero(shapes, axis=1), padded.size)
    is_narrow = (
        ndimage.convolve1d(widths, np.ones(4 * MAX_WIDTH_SAMPLES + 1))[starts] <= MAX_WIDTH_SAMPLES + 2
    )
    return Spikes(starts - PADDING_SAMPLES, shapes, significances).select(is_isolated & is_narrow)


def _find_local_maxima(errors: np.ndarray, taps: np.ndarray, baseline: np.ndarray) -> Spikes:
    """Return the pulses that best explain the prediction `errors` within `INFLUENCE_SAMPLES`."""
    autocorrelation = np.correlate(taps, taps, "full")[AR_ORDER:]
    correlation = np.correlate(errors, taps, "same")
    is_candidate = (
        ndimage.maximum_filter1d(correlation**2, 2 * MAX_WIDTH_SAMPLES)
        > CHI2_PER_SAMPLE * autocorrelation[0] * baseline
    )
    candidates = PADDING_SAMPLES + np.flatnonzero(is_candidate[PADDING_SAMPLES:-PADDING_SAMPLES])
    windows = sliding_window_view(correlation, MAX_WIDTH_SAMPLES)[candidates]
    shapes, score = np.zeros((candidates.size, MAX_WIDTH_SAMPLES)), np.zeros(candidates.size)
    variance = baseline[candidates]
    for width in range(1, MAX_WIDTH_SAMPLES + 1):
        shape = windows[:, :width] @ linalg.pinvh(linalg.toeplitz(autocorrelation[:width]))
        gain = np.sum(shape * windows[:, :width], axis=1) - CHI2_PER_SAMPLE * width * variance
        is_better = gain > score
        shapes[is_better, :width], score[is_better] = shape[is_better], gain[is_better]
    local_maxima = ndimage.maximum_filter1d(
        np.bincount(candidates, score, errors.size), 2 * INFLUENCE_SAMPLES + 1
    )[candidates]
    spikes = Spikes(candidates, shapes, np.sqrt(score / variance + CHI2_PER_SAMPLE))
    return spikes.select((score > MIN_CHI2 * variance) & (score == local_maxima))


def estimate_tail_height(spikes: Spikes, size: int) -> float:
    """Return the largest expected outlier in `size` samples if `spikes` are heavy-tailed noise, or else 0.

    Such outliers are single samples, uniform in time, with a tail no heavier than Student's t with three
    degrees of freedom. Thruster firings and impacts have other amplitudes, widths and times.
    """
    is_marginal = (spikes.significances < 1.5 * np.sqrt(MIN_CHI2 + CHI2_PER_SAMPLE)) & (
        spikes.shapes[:, 1] == 0
    )
    if (
        is_marginal.sum() < max(MIN_TAIL_SPIKES, is_marginal.size / 2)
        or stats.kstest(spikes.starts / size, "uniform").pvalue < 0.001
    ):
        return 0.0
    return float(np.median(spikes.heights[is_marginal]) * is_marginal.sum() ** (1 / 3))


def _fit_prediction_filter(values: np.ndarray) -> np.ndarray:
    """Return the AR error filter by weighted least squares, with high-variance rows weighted down."""
    rows = sliding_window_view(values, AR_ORDER + 1)[:: 1 + values.size // MAX_FITTED_ROWS, ::-1]
    roughness = np.diff(rows, 2, axis=1).std(axis=1)
    rows = rows / np.maximum(roughness, np.quantile(roughness, 0.75) + TINY)[:, None] ** 2
    return np.append(1, -np.linalg.lstsq(rows[:, 1:], rows[:, 0])[0])
