"""Application of a cleaner to a recording, by segment and chunk, with overlap between consecutive days."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from scipy.signal import savgol_filter

from denoise.series.cleaning.diagnostics import CleaningDiagnostics
from denoise.series.io.base import Recording
from denoise.series.io.sampling import Segment, Timeline, split_at_gaps

if TYPE_CHECKING:
    from denoise.series.cleaning.cleaner import Cleaner

CHUNK_SAMPLES = 1_000_000  # bounds the memory; a day at 10 Hz fits
CROSSFADE_SAMPLES = 1024  # between consecutive chunks or days
JITTER_WINDOW_SAMPLES = 65  # of the linear fit that estimates the uniform grid under jittered times


@dataclass(frozen=True)
class RowSlice:
    """Rows of an adjacent file: (rows,) `times` in seconds and (rows, channels) `values`."""

    times: np.ndarray
    values: np.ndarray

    def select_rows(self, keep: np.ndarray) -> RowSlice:
        return RowSlice(self.times[keep], self.values[keep])


@dataclass(frozen=True)
class OverlapState:
    """The context for the next day: this day's last raw rows, and its estimate of that day's first rows."""

    tail: RowSlice
    overlap: RowSlice


def get_leading_rows(recording: Recording, cleaner: Cleaner) -> RowSlice:
    """Return the first rows of a day, which the previous day needs as context."""
    count = cleaner.context + CROSSFADE_SAMPLES
    return RowSlice(recording.timeline.times[:count].copy(), recording.values[:count].copy())


def apply_cleaner(
    cleaner: Cleaner,
    recording: Recording,
    previous: OverlapState | None = None,
    following: RowSlice | None = None,
) -> tuple[np.ndarray, OverlapState, list[list[CleaningDiagnostics]]]:
    """Return the cleaned (rows, channels) values, the next day's overlap state, and the diagnostics.

    Rows of the `previous` and `following` days extend the series, so a gap at midnight is an ordinary gap.
    """
    cleaner.require_rate(recording.rate)
    current = RowSlice(recording.timeline.times, recording.values)
    empty = RowSlice(current.times[:0], current.values[:0])
    before = previous.tail.select_rows(previous.tail.times < current.times[0]) if previous else empty
    after = following.select_rows(following.times > current.times[-1]) if following else empty
    timeline = replace(recording.timeline, times=np.concatenate([before.times, current.times, after.times]))
    values = np.concatenate([before.values, current.values, after.values])

    cleaned = np.full_like(values, np.nan)
    diagnostics: list[list[CleaningDiagnostics]] = [[] for _ in recording.channels]
    for index, channel in enumerate(recording.channels):
        for segment in split_at_gaps(timeline, values[:, index]):
            estimate, chunk_diagnostics = _clean_in_chunks(
                cleaner, channel, segment.samples, recording.full_scale
            )
            diagnostics[index] += chunk_diagnostics
            cleaned[segment.rows, index] = _correct_jitter(estimate, segment, timeline)

    _, result, lookahead = np.split(cleaned, [len(before.times), len(values) - len(after.times)])
    if previous:
        _, previous_rows, current_rows = np.intersect1d(
            previous.overlap.times, current.times, return_indices=True
        )
        result[current_rows] = _crossfade(previous.overlap.values[previous_rows], result[current_rows])
    last = slice(-cleaner.context - CROSSFADE_SAMPLES if following else len(current.times), None)
    tail = RowSlice(current.times[last].copy(), current.values[last].copy())
    return (
        result,
        OverlapState(tail, RowSlice(after.times[:CROSSFADE_SAMPLES], lookahead[:CROSSFADE_SAMPLES].copy())),
        diagnostics,
    )


def _crossfade(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Blend linearly from `old` to `new`, which differ because noise and lines are estimated per chunk."""
    return old + ((new - old).T * np.linspace(0, 1, len(old))).T


def _clean_in_chunks(
    cleaner: Cleaner, channel: str, samples: np.ndarray, full_scale: float | None
) -> tuple[np.ndarray, list[CleaningDiagnostics]]:
    cleaned, diagnostics = np.empty_like(samples), []
    edges = np.linspace(0, len(samples), math.ceil(len(samples) / CHUNK_SAMPLES) + 1).astype(int)
    for start, stop in pairwise(edges.tolist()):
        low = max(0, start - cleaner.context)
        chunk, chunk_diagnostics = cleaner.clean_and_assess(
            channel, samples[low : stop + CROSSFADE_SAMPLES + cleaner.context], low, full_scale
        )
        diagnostics += [chunk_diagnostics] if chunk_diagnostics else []
        chunk = chunk[start - low : stop + CROSSFADE_SAMPLES - low]
        if start:
            chunk[:CROSSFADE_SAMPLES] = _crossfade(
                cleaned[start : start + CROSSFADE_SAMPLES], chunk[:CROSSFADE_SAMPLES]
            )
        cleaned[start : stop + CROSSFADE_SAMPLES] = chunk
    return cleaned, diagnostics


def _correct_jitter(estimate: np.ndarray, segment: Segment, timeline: Timeline) -> np.ndarray:
    """Shift the uniform-grid `estimate` to the rows' times, to first order.

    The timestamps may jitter while the sampling is uniform, so the shift is scaled by its least-squares
    coefficient in the residual, clipped to [0, 1].
    """
    on_grid = estimate[segment.grid_indices]
    if len(segment.rows) < JITTER_WINDOW_SAMPLES:
        return on_grid
    times = timeline.times[segment.rows]
    offsets = (times - times[0]) / abs(timeline.step) - segment.grid_indices
    offsets -= savgol_filter(offsets, JITTER_WINDOW_SAMPLES, 1)
    correction = np.gradient(estimate)[segment.grid_indices] * offsets
    if offsets.std() < 0.01 or not correction.any():
        return on_grid
    removed = segment.samples[segment.grid_indices] - on_grid
    return on_grid + np.clip(removed @ correction / (correction @ correction), 0, 1) * correction
