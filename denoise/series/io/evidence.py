"""Classification of numeric columns as measurements, norms, counters, codes or secondary times.

Continuous values are measurements. Integers and discrete values must be autocorrelated or unimodal.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from denoise.series.io.sampling import EXCERPT_RUN_LENGTH, take_excerpt
from denoise.series.io.table import Column
from denoise.series.io.time_axis import UNIX_SECONDS, TimeAxis
from denoise.tabular.names import SECONDS_PER_UNIT, split_words, strip_unit

CODE_WORDS = {
    *["id", "uid", "uuid", "code", "flag", "flags", "qualflg", "qc", "status", "quality", "error", "label"],
    *["class", "state", "mode", "type", "checksum", "chksum", "chk", "crc", "lrc", "parity", "hash"],
    *["seq", "sequence", "index", "idx", "serial", "address", "mask", "marker", "trigger", "event"],
}
MAX_DISCRETE_LEVELS = 16
MAX_CLASS_LEVELS = 10  # this few integers from 0 or 1 are class labels: no ADC is so coarse
MIN_CHANGE_FRACTION = 0.05  # of rows; below it, the noise is far smaller than the quantization step
MIN_SPARSE_VALUES = 32  # a mostly empty column with fewer values holds metadata
MAX_LAG = 8
HISTOGRAM_BINS = 7
MIN_HISTOGRAM_SAMPLES = 100
MAX_UNIFORM_RANGE = 3.7  # in standard deviations; a uniform distribution spans √12, and noise more
NEARBY_COLUMNS = 6
SAMPLE_ROWS = 2000


def classify_non_measurement(name: str, values: np.ndarray, axis: TimeAxis | None) -> str | None:
    """Return why a column is not a measurement, or None. `values` are (rows,), NaN where masked."""
    known = ~np.isnan(values)
    live = values if known.all() else values[known]
    if len(live) == 0:
        return "empty"
    if len(live) < min(MIN_SPARSE_VALUES, len(values) / 4):
        return "too few values"
    changes = np.count_nonzero(live[1:] != live[:-1])
    if changes == 0:
        return "constant"
    if changes < MIN_CHANGE_FRACTION * (len(live) - 1):
        return "rarely changes"
    sample = take_excerpt(live)
    is_integral = bool(np.all(sample == np.rint(sample)))
    if _is_counter(sample, is_integral):
        return "counter"
    if axis and not axis.is_row_counter and _tracks_time(values, axis):
        return "time"
    starts = np.flatnonzero(np.diff(sample, prepend=np.nan) != 0)
    if len(lengths := np.diff(starts)) and np.median(lengths) >= 4 and np.mean(lengths == 1) < 0.1:
        return "held between updates"  # a coarse sensor would alternate between levels
    if is_integral and sample.min() >= 0 and CODE_WORDS.intersection(split_words(strip_unit(name))):
        return "code"
    return "code" if _is_code(sample, sample[starts], is_integral) else None


def _is_counter(values: np.ndarray, is_integral: bool) -> bool:
    """Detect a constant step, or integers that only increase apart from resets."""
    steps = np.diff(values)
    median = np.median(steps)
    if median != 0 and np.mean(np.abs(steps - median) <= 1e-6 * abs(median)) >= 0.75:
        return True
    rises, falls = steps[steps > 0], -steps[steps < 0]
    if not is_integral or len(rises) < 3 * len(falls) or not len(rises):
        return False
    return bool(np.all(falls > 2 * np.median(rises)))


def _tracks_time(values: np.ndarray, axis: TimeAxis) -> bool:
    """Detect a column that holds the intervals of the time axis, or is proportional to it."""
    head, times = values[:EXCERPT_RUN_LENGTH], axis.times[:EXCERPT_RUN_LENGTH]
    steps, ticks = np.diff(head), np.diff(times)
    if len(head) < 10 or np.isnan(head[1:]).any() or not ticks.sum():
        return False
    if np.std(ticks) > 1e-3 * axis.step and np.ptp(head[1:]) and np.corrcoef(head[1:], ticks)[0, 1] > 0.99:
        return True
    slope = np.nansum(steps) / ticks.sum()
    if np.mean(np.abs(steps - slope * ticks) < 0.1 * np.abs(steps)) > 0.9:
        return True
    in_step = any(abs(slope * unit / (axis.unit or 1) - 1) < 0.01 for unit in set(SECONDS_PER_UNIT.values()))
    # Arrival times can jitter by more than a step, but they have the magnitude of Unix time.
    return in_step and bool(np.all(steps * ticks >= 0) or head[-1] >= UNIX_SECONDS[0])


def _is_code(values: np.ndarray, changed: np.ndarray, is_integral: bool) -> bool:
    """`changed` is `values` without consecutive repeats."""
    levels, counts = np.unique(values, return_counts=True)
    is_discrete = len(levels) <= min(MAX_DISCRETE_LEVELS, len(values) / 4)
    if not (is_integral or is_discrete):
        return False
    if is_integral and (len(levels) <= 3 or (len(levels) <= MAX_CLASS_LEVELS and levels[0] in (0, 1))):
        return True
    if _is_cyclic(changed, levels):
        return True
    if not is_discrete:
        correlation = max(abs(_autocorrelate(changed, lag)) for lag in range(1, MAX_LAG + 1))
        return not (correlation > np.clip(4 / np.sqrt(len(changed)), 0.15, 0.5) or _has_tails(values))
    if _autocorrelate(changed, 1) > 0.7:
        return False
    gaps = np.diff(levels[counts >= 0.02 * len(values)])
    # Scaling and rounding make the spacing of levels vary by one last digit.
    evenly_spaced = len(gaps) > 0 and np.ptp(gaps) <= (1 if is_integral else 0.35 * gaps.max())
    return not (evenly_spaced and (_is_unimodal(counts) or _autocorrelate(changed, 1) > 0.5))


def _is_cyclic(changed: np.ndarray, levels: np.ndarray) -> bool:
    """Detect that each value has one successor, as when devices are polled in turn."""
    if len(changed) < 4 * len(levels):
        return False
    ranks = np.searchsorted(levels, changed)
    return len(np.unique(ranks[:-1] * len(levels) + ranks[1:])) <= 1.2 * len(levels)


def _autocorrelate(values: np.ndarray, lag: int) -> float:
    centered = values - values.mean()
    return float(centered[lag:] @ centered[:-lag] / (centered @ centered)) if centered.any() else 0.0


def _has_tails(values: np.ndarray) -> bool:
    """Detect integers that thin out from their mode, unlike a checksum, which is uniform."""
    if len(values) < MIN_HISTOGRAM_SAMPLES:
        return bool(np.ptp(values) > MAX_UNIFORM_RANGE * values.std())
    # Each bin spans the same number of integers. Outliers are excluded.
    low, high = np.quantile(values, [0.01, 0.99], method="nearest")
    width = np.ceil((high - low + 1) / HISTOGRAM_BINS)
    inliers = values[(values >= low) & (values <= high)]
    return _is_unimodal(np.bincount(((inliers - low) // width).astype(int)))


def _is_unimodal(counts: np.ndarray) -> bool:
    """Test whether histogram counts rise to one peak and fall again, within their sampling error."""
    peak = int(np.argmax(counts))
    rises = np.diff(counts) * np.where(np.arange(len(counts) - 1) < peak, 1, -1)
    scatter = 3 * np.sqrt(counts[1:] + counts[:-1]) + 0.25 * np.maximum(counts[1:], counts[:-1])
    return bool(max(counts[0], counts[-1]) < 0.6 * counts[peak] and np.all(rises > -scatter))


def find_norms(
    numbers: Mapping[Column, np.ndarray], measured: Sequence[Column]
) -> dict[Column, tuple[Column, ...]]:
    """Return the component columns of each `measured` column that is a norm. `numbers` are (rows,) each."""
    columns = list(numbers)
    sample = [values[:: max(1, len(values) // SAMPLE_ROWS)] for values in numbers.values()]
    fits = []
    for index in map(columns.index, measured):
        if len(columns) < 3 or np.any(sample[index] < 0):
            continue
        values = take_excerpt(numbers[columns[index]])
        values = values[np.isfinite(values)]
        digits = np.diff(np.unique(values))
        if len(digits) == 0:
            continue
        # The error must be within the file's rounding, or far below the sample-to-sample variation.
        tolerance = max(1.4 * digits.min(), 0.02 * np.std(np.diff(values)))
        others = sorted(set(range(len(columns))) - {index}, key=lambda other: abs(other - index))
        # No axis is longer than its norm.
        nearby = sorted(others[:NEARBY_COLUMNS])
        nearby = [other for other in nearby if not np.any(np.abs(sample[other]) > sample[index] + tolerance)]
        for axes in [*combinations(nearby, 3), *combinations(nearby, 2)]:
            error = np.abs(np.linalg.norm([sample[axis] for axis in axes], axis=0) - sample[index])
            error = error[np.isfinite(error)]
            if len(error) >= 3 and error.max() <= tolerance:
                fits.append((error.mean(), -index, -len(axes), axes))

    # Under gravity, the vertical axis also nearly matches a norm, so the smallest error takes precedence.
    norms: dict[int, tuple[int, ...]] = {}
    for _, negated, _, axes in sorted(fits):
        taken = set(norms).union(*norms.values())
        if -negated not in taken and not set(axes) & set(norms):
            norms[-negated] = axes
    return {columns[index]: tuple(columns[axis] for axis in axes) for index, axes in norms.items()}
