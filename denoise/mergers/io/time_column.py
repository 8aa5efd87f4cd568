"""Splitting the columns of a table into evenly sampled segments, by its time column."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from denoise.mergers.io.channels import Channel, UnusableFileError
from denoise.tabular.intervals import estimate_interval

MAX_SEGMENTS = 1000
"""More jumps than this are not gaps in a recording, but times that are uneven or were rounded."""
UNEVEN_TIMES_REASON = (
    "has times that are uneven, or were saved with too few digits. "
    "Save evenly sampled strain, with six or more decimals of a second."
)


def split_at_gaps(times: Iterable[np.ndarray], columns: Sequence[Channel]) -> list[Channel]:
    """Return `columns` as one channel per segment between the jumps in `times` (seconds, in blocks)."""
    starts: list[tuple[int, float]] = []
    row_count, previous, spacing = 0, -np.inf, 0.0
    for block in times:
        if not np.isfinite(block).all():
            raise UnusableFileError(UNEVEN_TIMES_REASON)
        spacing = spacing or _measure_spacing(block)
        jumps = np.flatnonzero(np.abs(np.diff(block, prepend=previous) - spacing) >= spacing / 2)
        if len(starts) + len(jumps) > MAX_SEGMENTS:
            raise UnusableFileError(UNEVEN_TIMES_REASON)
        starts += [(row_count + int(row), float(block[row])) for row in jumps]
        row_count, previous = row_count + len(block), block[-1]
    return [
        replace(column, start=start, spacing=spacing, first=first, size=stop - first)
        for column in columns
        for (first, start), (stop, _) in pairwise([*starts, (row_count, 0.0)])
    ]


def _measure_spacing(times: np.ndarray) -> float:
    """Return the spacing in seconds over the longest segment, since one step of GPS time has few digits."""
    steps = np.diff(times)
    interval = estimate_interval(steps)[0] if (steps > 0).any() else np.nan
    is_regular = np.abs(steps - interval) < interval / 2
    if 2 * is_regular.sum() <= len(steps):
        raise UnusableFileError(UNEVEN_TIMES_REASON)
    edges = np.r_[-1, np.flatnonzero(~is_regular), len(steps)]
    longest = np.diff(edges).argmax()
    segment = times[edges[longest] + 1 : edges[longest + 1] + 1]
    rate = (len(segment) - 1) / (segment[-1] - segment[0])
    # An integer rate is assumed if it moves the last sample by less than half a step.
    return 1 / round(rate) if abs(rate - round(rate)) * len(segment) < rate / 2 and rate > 0.5 else 1 / rate
