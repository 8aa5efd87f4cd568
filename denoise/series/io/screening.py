"""Masking of missing-value markers, held values and clipped samples, and unwrapping of angles."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from denoise.series.io.sampling import take_excerpt

MARKER_DIGITS = re.compile(r"-?(9{3,}(\.(9+|25))?|99\.9+|[5-9]999+|8888+)|-99|-127")
INTEGER_LIMITS = {limit for bits in (15, 16, 31, 32) for limit in (-(2**bits), 1 - 2**bits, 2**bits - 1)}
OVERLOAD_MAGNITUDE = 1e30  # instruments and NetCDF mark invalid samples with values such as 9.9e37
MAX_MARKERS = 3  # distinct markers on each side of the readings
FALSE_HOLD_RATE = 1e-5  # per channel; small because real sensors repeat more often than the model predicts
MIN_HOLD_SAMPLES = 4
NEIGHBOURING_RUNS = 16  # on each side of a run, to estimate the local probability of a repeat
MIN_HOLD_RATIO = 30  # to the longest neighbouring run, where runs differ by one quantization step
MIN_RAIL_SAMPLES = 4
MIN_RAIL_RATIO = 3  # of the count at a rail to that at the next levels; noise thins out instead
ANGLE_UNITS = {2 * np.pi: "radians", 360.0: "degrees"}  # by period
ANGLE_RANGES = [(start * period, period) for period in ANGLE_UNITS for start in (0.0, -0.5)]
ANGLE_UNIT = r"(\b|_)(deg(rees?)?(_(true|north|east|[tne]))?|rad(ians?)?)$|°$"  # including CF's
ANGLE_NAME = re.compile(rf"(?i)angle|heading|yaw|azimuth|direction|longitude|{ANGLE_UNIT}")


@dataclass
class ScreenedColumn:
    """A column as the cleaner receives it."""

    values: np.ndarray  # (rows,), NaN where masked
    masked: list[str] = field(default_factory=list)  # what was masked, for the summary
    angle_range: tuple[float, float] | None = None  # (start, period), if it is a wrapped angle
    rails: tuple[float, float] = (-np.inf, np.inf)

    def restore(self, cleaned: np.ndarray) -> np.ndarray:
        """Wrap (rows,) cleaned values of an angle, and clip others to the rails."""
        cleaned = cleaned.clip(*self.rails) if np.isfinite(self.rails).any() else cleaned
        return _wrap(cleaned, *self.angle_range) if self.angle_range else cleaned

    def unwrap_near(self, values: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Shift the values of an angle by whole periods, to within half a period of `reference`."""
        period = self.angle_range and self.angle_range[1]
        return reference + _wrap(values - reference, -period / 2, period) if period else values

    def mask_markers(self, markers: Sequence[str] | None) -> None:
        """Mask the numbers among `markers`, and detected markers unless `markers` is empty."""
        for word in markers or []:
            with suppress(ValueError):  # the text reader handles words such as ERR
                # A marker such as -999.9 changes when it is stored as float32.
                self._mask(
                    np.isin(self.values, np.r_[float(word), np.float32(word)]), f"of the marker {word}"
                )
        for marker in _detect_markers(self.values) if markers != () else ():
            self._mask(self.values == marker, f"of the marker {marker:g}")

    def unwrap_angle(self, name: str) -> None:
        """Unwrap the values if they and the column's `name` indicate an angle."""
        is_named = ANGLE_NAME.search(name.rstrip(")]")) is not None
        low, high = _find_extremes(self.values)
        for start, period in ANGLE_RANGES if is_named or not re.search(r"[(\[]", name) else ():
            margin = 1e-3 * period  # π exceeds itself when it is rounded up
            if start - margin <= low and high <= start + period + margin and high - low > 0.7 * period:
                known = ~np.isnan(self.values)
                if _is_wrapped(self.values[known], period, is_named):
                    self.angle_range, self.values = (start, period), self.values.copy()
                    self.values[known] = np.unwrap(self.values[known], period=period)
                    return

    def mask_stuck_samples(self) -> None:
        """Mask clipped samples, and runs in which the value is held."""
        low, high = _find_extremes(self.values)
        if not low < high:
            return
        if self.angle_range is None:
            is_rail = [_is_rail(self.values, extreme) for extreme in (low, high)]
            self.rails = low if is_rail[0] else -np.inf, high if is_rail[1] else np.inf
            for rail in filter(np.isfinite, self.rails):
                self._mask(self.values == rail, f"clipped at {rail:g}")
        self._mask(_find_held_samples(self.values), "held")

    def _mask(self, mask: np.ndarray, description: str) -> None:
        if count := np.count_nonzero(mask):
            self.values = np.where(mask, np.nan, self.values)
            self.masked.append(f"{count:,} {description}")


def _wrap(values: np.ndarray, start: float, period: float) -> np.ndarray:
    return start + (values - start) % period


def _is_wrapped(values: np.ndarray, period: float, is_named: bool) -> bool:
    """Test whether the jumps of over half a period are ordinary steps across the boundary of the range."""
    steps = np.abs(np.diff(values))
    arcs = np.minimum(steps, np.abs(period - steps))
    crossings = arcs[steps > period / 2]
    is_smooth = crossings.size and np.cos(2 * np.pi * arcs / period).mean() > 0.5
    if not is_smooth or np.median(crossings) > 0.3 * period:
        return False
    if is_named:
        return bool(np.median(crossings) <= 3 * np.quantile(arcs, 0.99) + period / 360)
    # A step crosses the boundary with a probability proportional to its size. The jumps of an on/off
    # signal exceed the resulting mean, or end at an idle level on the boundary.
    is_ordinary = crossings.mean() * arcs.sum() < arcs @ arcs * (1.2 + 2 / np.sqrt(len(crossings)))
    return bool(is_ordinary) and not any(_is_rail(values, each) for each in _find_extremes(values))


def _find_extremes(values: np.ndarray) -> tuple[float, float]:
    return float(np.fmin.reduce(values)), float(np.fmax.reduce(values))


def _detect_markers(values: np.ndarray) -> list[float]:
    """Return the values far from all readings that recur exactly or match a conventional marker."""
    levels = np.unique(take_excerpt(values))
    levels = levels[np.abs(levels) < OVERLOAD_MAGNITUDE]
    if len(levels) == 0:
        return []
    trim = max(min(MAX_MARKERS, (len(levels) - 1) // 3), len(levels) // 100)
    low, high = levels[trim], levels[-1 - trim]
    width = high - low
    minimum, maximum = _find_extremes(values)
    if low - minimum <= width / 2 and maximum - high <= width / 2:
        return []
    is_far = (values < low - width / 2) | (values > high + width / 2)
    far, counts = np.unique(values[is_far], return_counts=True)
    outermost = np.unique(np.r_[np.arange(len(far))[:MAX_MARKERS], np.arange(len(far))[-MAX_MARKERS:]])
    # A coarsely quantized signal has few levels, all of which recur.
    clearances = {
        far[index]: width / 4 if _looks_like_marker(far[index]) else 2 * width
        for index in outermost
        if _looks_like_marker(far[index]) or (counts[index] >= 3 and len(levels) > 4 * MAX_MARKERS)
    }
    readings = np.setdiff1d(np.r_[levels, far], list(clearances))
    return [
        float(value)
        for value, clearance in clearances.items()
        if abs(value) >= OVERLOAD_MAGNITUDE or np.abs(readings - value).min(initial=np.inf) > clearance
    ]


def _looks_like_marker(value: float) -> bool:
    text = np.format_float_positional(value, precision=7, fractional=False, trim="-")
    return abs(value) >= OVERLOAD_MAGNITUDE or value in INTEGER_LIMITS or bool(MARKER_DIGITS.fullmatch(text))


def _is_rail(values: np.ndarray, extreme: float) -> bool:
    count = np.count_nonzero(values == extreme)
    if count < MIN_RAIL_SAMPLES:
        return False
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    inner = counts[1:6] if extreme == levels[0] else counts[-6:-1]
    return bool(len(levels) > 10 and count > MIN_RAIL_RATIO * inner.max())


def _find_held_samples(values: np.ndarray) -> np.ndarray:
    """Return a (rows,) mask of the runs of one value that are improbably long for their neighbourhood."""
    repeats = values[1:] == values[:-1]
    held = np.zeros(len(values), bool)
    if not np.any(repeats[2:] & repeats[1:-1] & repeats[:-2]):
        return held
    starts = np.flatnonzero(np.r_[True, ~repeats])
    lengths = np.diff(starts, append=len(values))
    is_reading = ~np.isnan(values[starts])
    starts, lengths = starts[is_reading], lengths[is_reading]
    if len(starts) < 2:
        return held
    long = np.flatnonzero(lengths >= MIN_HOLD_SAMPLES)
    around = np.sort(np.delete(_view_neighbours(lengths)[long], NEIGHBOURING_RUNS, axis=1), axis=1)
    # Model run lengths as geometric, ignoring the longest neighbours, which may be held too.
    typical = around[:, : -NEIGHBOURING_RUNS // 4]
    probability = np.maximum(np.mean(around > 1, axis=1), 1 - 1 / typical[:, -1])
    probability = np.clip(np.maximum(probability, np.mean(lengths > 1)), 1e-9, 1 - 1e-9)
    is_held = (lengths[long] - 1) * np.log(probability) < np.log(FALSE_HOLD_RATE / len(starts))
    # If the noise is below one quantization step, long runs alternate between adjacent levels.
    steps = np.abs(np.diff(_view_neighbours(values[starts])[long], axis=1))
    smallest = steps.min(axis=1, where=steps > 0, initial=np.inf, keepdims=True)
    flickers = np.mean(steps < 1.5 * smallest, axis=1) > 0.75
    is_held &= ~flickers | (lengths[long] > MIN_HOLD_RATIO * around[:, -1])
    for start, length in zip(starts[long[is_held]], lengths[long[is_held]], strict=True):
        held[start : start + length] = True
    return held


def _view_neighbours(runs: np.ndarray) -> np.ndarray:
    """Return a window of neighbouring entries centered on each run."""
    return sliding_window_view(np.pad(runs, NEIGHBOURING_RUNS, "reflect"), 2 * NEIGHBOURING_RUNS + 1)
