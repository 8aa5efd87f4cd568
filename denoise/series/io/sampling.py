"""Conversion of timestamped rows to uniformly sampled segments between gaps."""

from dataclasses import dataclass

import numpy as np

from denoise.errors import DenoiseError
from denoise.tabular.intervals import estimate_interval
from denoise.tabular.timestamps import RowLocator

MAX_BRIDGED_SAMPLES = 3  # consecutive missing samples that are interpolated; more are a gap
MAX_DROPOUT_SAMPLES = 32  # the upper bound of that limit if random dropouts are frequent
MIN_DROPOUT_COUNT, MAX_DROPOUT_FRACTION = 20, 0.8  # for dropouts to count as random
RATE_TOLERANCE = 0.02  # relative: a phone set to 100 Hz can deliver 100.7 Hz
MAX_UNORDERED_FRACTION = 0.1  # of rows whose time repeats or decreases
MIN_NOISE_FILL_STEP = 4  # in samples; linear interpolation over this step is much quieter than the noise
NOISE_LEVEL_SAMPLES = 200  # per estimate of the local noise level
MEDIAN_ABSOLUTE_NORMAL = 0.6745
EXCERPT_RUNS, EXCERPT_RUN_LENGTH = 16, 1024


@dataclass(frozen=True)
class Timeline:
    """The time of each row: in seconds if `in_seconds`, or else in samples."""

    times: np.ndarray
    step: float  # the sample interval; negative if the newest row is first
    in_seconds: bool
    gap_ratio: float = 1.5  # an interval of more steps than this contains missing samples

    @property
    def rate(self) -> float | None:
        return 1 / abs(self.step) if self.in_seconds else None

    @property
    def unit(self) -> str:
        return "s" if self.in_seconds else "samples"

    @property
    def elapsed(self) -> np.ndarray:
        """Each row's time since the earliest."""
        return self.times - self.times.min()


@dataclass(frozen=True)
class Segment:
    """Uniform `samples`, oldest first. The input's `rows` are at `grid_indices`; others are interpolated."""

    samples: np.ndarray
    rows: np.ndarray
    grid_indices: np.ndarray


def is_same_rate(first: float, second: float) -> bool:
    return abs(first / second - 1) <= RATE_TOLERANCE


def take_excerpt(values: np.ndarray) -> np.ndarray:
    """Return a sample of a long column: runs of consecutive values, spread over its length."""
    if len(values) <= EXCERPT_RUNS * EXCERPT_RUN_LENGTH:
        return values
    starts = np.linspace(0, len(values) - EXCERPT_RUN_LENGTH, EXCERPT_RUNS).astype(int)
    return np.concatenate([values[start : start + EXCERPT_RUN_LENGTH] for start in starts])


def make_uniform_timeline(rows: int, rate: float | None) -> Timeline:
    """Return the timeline of `rows` samples at `rate` Hz, or counted in samples if `rate` is None."""
    step = 1 / rate if rate else 1.0
    return Timeline(np.arange(rows) * step, step, in_seconds=rate is not None)


def measure_timeline(
    times: np.ndarray, unit: float | None, rate: float | None, locate: RowLocator
) -> Timeline:
    """Estimate the sample interval of (rows,) `times`, whose `unit` is in seconds if known.

    `rate` in Hz determines an unknown unit, and overrides coarse or bursty timestamps.
    """
    if len(times) < 2:
        return make_uniform_timeline(len(times), rate)
    times = times * (unit or 1.0)
    intervals = np.diff(times)
    direction = -1 if np.mean(intervals < 0) > 0.5 else 1
    if rate and np.mean(intervals == 0) > MAX_UNORDERED_FRACTION:
        times = _spread_repeats(times, direction)
        intervals = np.diff(times)
    _check_order(intervals * direction, locate)

    forward = np.abs(intervals[intervals * direction > 0])
    step, gap_ratio = estimate_interval(intervals * direction)

    if rate and not is_same_rate(rate, 1 / step):
        if unit and is_same_rate(rate, 1 / forward.mean()):  # timestamped in bursts, as from a serial port
            step, gap_ratio = float(forward.mean()), 1.5 * np.quantile(forward, 0.999) / forward.mean()
        elif is_same_rate(rate, 1 / np.median(forward)):  # regularly missing rows look like rounded times
            step, gap_ratio = float(np.median(forward)), 1.5
    if rate and unit is None:
        times, step = times / (step * rate), 1 / rate
    elif rate and not is_same_rate(rate, 1 / step):
        raise DenoiseError(
            f"{locate(1)}: the times give {1 / step:.6g} Hz ({1 / forward.mean():.6g} Hz with the gaps), "
            f"not {rate:g} Hz. Correct or omit --rate, or give --time-unit."
        )
    return Timeline(times, step * direction, True, gap_ratio)


def _check_order(intervals: np.ndarray, locate: RowLocator) -> None:
    allowed = MAX_UNORDERED_FRACTION * len(intervals)
    if np.sum(intervals == 0) > allowed:
        raise DenoiseError(
            f"{locate(int(np.argmax(intervals == 0)) + 1)}: the time repeats in over 10% of the rows. "
            "Give --by the column that identifies the sensor, --rate HZ if the timestamps are coarser than "
            "the sampling, or --time none to treat the rows as uniformly spaced."
        )
    if np.sum(intervals < 0) > allowed:
        raise DenoiseError(
            f"{locate(int(np.argmax(intervals < 0)) + 1)}: the time goes back in over 10% of the rows. "
            "Sort the rows by time, or name the right column with --time COLUMN or --time none."
        )


def _spread_repeats(times: np.ndarray, direction: int) -> np.ndarray:
    firsts = np.flatnonzero(np.diff(times, prepend=np.nan) != 0)
    counts = np.diff(firsts, append=len(times))
    tick = np.median(np.abs(np.diff(times[firsts]))) if len(firsts) > 1 else 1.0
    rank = np.arange(len(times)) - np.repeat(firsts, counts)
    tick_counts = counts.copy()
    # The first and last ticks of the clock are only partly recorded.
    tick_counts[[0, -1]] = np.maximum(counts[[0, -1]], np.median(counts))
    rank[: counts[0]] += tick_counts[0] - counts[0]
    return times + direction * tick * rank / np.repeat(tick_counts, counts)


def split_at_gaps(timeline: Timeline, values: np.ndarray) -> list[Segment]:
    """Split one channel of shape (rows,) where too many samples are missing or the time decreases."""
    ticks = np.diff(timeline.times) / timeline.step
    advance = np.where(ticks > timeline.gap_ratio, np.rint(np.minimum(ticks, MAX_DROPOUT_SAMPLES + 2)), 1)
    advance[ticks < -0.5] = MAX_DROPOUT_SAMPLES + 2
    grid_indices = np.concatenate([[0], np.cumsum(advance)]).astype(np.int64)
    rows = np.flatnonzero(np.isfinite(values))
    if timeline.step < 0:
        rows, grid_indices = rows[::-1], -grid_indices

    segments, missing = [], np.diff(grid_indices[rows]) - 1
    for members in np.split(rows, np.flatnonzero(missing > _estimate_max_dropout(missing)) + 1):
        if len(members):
            indices = grid_indices[members] - grid_indices[members[0]]
            segments.append(Segment(_interpolate_missing(values[members], indices), members, indices))
    return segments


def _estimate_max_dropout(missing: np.ndarray) -> float:
    """Return the longest run to interpolate, given the number of `missing` samples after each sample."""
    missing = missing[missing <= MAX_DROPOUT_SAMPLES]
    fraction = np.count_nonzero(missing) / max(1, missing.size)
    if np.count_nonzero(missing == 1) < MIN_DROPOUT_COUNT or fraction > MAX_DROPOUT_FRACTION:
        return MAX_BRIDGED_SAMPLES
    # With independent drops, a longer run occurs in one series of ten.
    return np.clip(np.log(0.1 / missing.size) / np.log(fraction), MAX_BRIDGED_SAMPLES, MAX_DROPOUT_SAMPLES)


def _interpolate_missing(values: np.ndarray, grid_indices: np.ndarray) -> np.ndarray:
    """Interpolate `values` linearly onto a uniform grid, with seeded noise added in long runs.

    Without that noise, the noise floor would be estimated from the interpolated samples.
    """
    samples, steps = np.interp(np.arange(grid_indices[-1] + 1), grid_indices, values), np.diff(grid_indices)
    if len(grid_indices) < 3 or steps.max() < MIN_NOISE_FILL_STEP:
        return samples
    needs_noise = np.repeat(steps >= MIN_NOISE_FILL_STEP, steps)
    needs_noise[grid_indices[:-1]] = False
    missing = np.flatnonzero(needs_noise)
    deviations = _estimate_noise_level(values, grid_indices, missing)
    samples[missing] += deviations * np.random.default_rng(0).normal(size=len(missing))
    return samples


def _estimate_noise_level(values: np.ndarray, grid_indices: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the standard deviation at grid indices `targets`, from residuals of linear interpolation."""
    weight = (grid_indices[2:] - grid_indices[1:-1]) / (grid_indices[2:] - grid_indices[:-2])
    residuals = values[1:-1] - weight * values[:-2] - (1 - weight) * values[2:]
    sizes = np.abs(residuals) / np.sqrt(1 + weight**2 + (1 - weight) ** 2)
    blocks = np.array_split(np.c_[grid_indices[1:-1], sizes], 1 + len(sizes) // NOISE_LEVEL_SAMPLES)
    centers, medians = np.transpose([np.median(block, axis=0) for block in blocks])
    return np.interp(targets, centers, medians) / MEDIAN_ABSOLUTE_NORMAL
