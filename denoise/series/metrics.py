"""Scores of an estimate against the clean signal."""

import numpy as np

from denoise.series.dsp.classical import Filter, generate_filter_grid


def compute_snr_db(truth: np.ndarray, estimate: np.ndarray) -> float:
    """Return the variance of `truth` over the mean squared error of `estimate`, in dB."""
    return float(10 * np.log10(truth.var() / max(np.mean((estimate - truth) ** 2), 1e-300)))


def tune_on_truth(name: str, noisy: np.ndarray, truth: np.ndarray, period: float | None = None) -> Filter:
    """Return the filter `name` with the parameters that bring (samples,) `noisy` closest to `truth`.

    This is an oracle baseline. `period` is in samples, and only folding needs it.
    """
    filters = generate_filter_grid(name, noisy - truth, period)
    return max(filters, key=lambda apply_filter: compute_snr_db(truth, apply_filter(noisy)))
