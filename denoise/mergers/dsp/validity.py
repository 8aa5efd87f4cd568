"""Detection of invalid samples in recorded strain."""

import numpy as np
from scipy import stats

MIN_PADDING_SECONDS = 1 / 200
"""A constant value that lasts this long is padding or a gate."""
MAX_MEDIAN_DEVIATIONS = 1e5
"""A sample this many median absolute deviations from the median is a missing-data marker or a bit error."""
MEDIAN_STRIDE = 211
"""Subsampling stride for the median and its absolute deviation."""


def find_valid_samples(samples: np.ndarray, rate: int) -> np.ndarray:
    """Return a mask of the `samples` (n,), at `rate` Hz, that are not NaN, padding, a gate or a marker."""
    is_valid = np.isfinite(samples)
    repeats = find_runs(samples[1:] == samples[:-1])
    for begin, end in repeats[repeats[:, 1] - repeats[:, 0] >= MIN_PADDING_SECONDS * rate]:
        is_valid[begin : end + 1] = False
    if (subset := samples[::MEDIAN_STRIDE][is_valid[::MEDIAN_STRIDE]]).size:
        median, max_deviation = np.median(subset), MAX_MEDIAN_DEVIATIONS * stats.median_abs_deviation(subset)
        is_valid &= (samples >= median - max_deviation) & (samples <= median + max_deviation)
    return is_valid


def find_runs(mask: np.ndarray) -> np.ndarray:
    """Return the start and the exclusive end index of each run of true values in `mask`, shape (runs, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
