"""Estimation of the sample interval of a time column with jitter, rounding and gaps."""

import numpy as np

MIN_ROUNDING_STEPS = 16  # with fewer irregular intervals, rounding cannot be told from dropped samples
MAX_ROUNDED_RATIO = 2.5  # rounding at most doubles the median interval


def estimate_interval(intervals: np.ndarray) -> tuple[float, float]:
    """Return the sample interval, and the ratio to it above which an interval contains missing samples.

    `intervals` are the (rows - 1,) differences of the times, in any unit. At least one must be positive.
    """
    positive = intervals[intervals > 0]
    shortest, median = np.quantile(positive, [0.02, 0.5], method="lower")
    # Missing samples only lengthen intervals, so the short ones measure the jitter alone.
    gap_ratio = 1.5 + 2 * max(0.0, 0.75 - shortest / median)
    candidates = intervals[(intervals >= 0) & (intervals <= MAX_ROUNDED_RATIO * median)]
    if _is_rounded(candidates / median):
        interval = np.polyfit(np.arange(len(candidates)), np.cumsum(candidates), 1)[0]
        return float(interval), float(MAX_ROUNDED_RATIO * median / interval)
    return float(positive[positive <= gap_ratio * median].mean()), float(gap_ratio)


def _is_rounded(ratios: np.ndarray) -> bool:
    """Rounding errors cancel over a window of intervals, whereas dropped samples add up as a random walk."""
    irregular_count, window = np.count_nonzero(np.abs(ratios - 1) > 0.45), len(ratios) // 4
    if irregular_count < MIN_ROUNDING_STEPS:
        return False
    times = np.cumsum(ratios)
    low, high = np.quantile(times[window:] - times[:-window], [0.05, 0.95])
    return bool(high - low <= max(1.1, 0.3 * np.sqrt(irregular_count)))  # a third of a random walk's
