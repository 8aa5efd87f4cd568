"""Cleaning of one recording, and the statistics of the result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from denoise.series.cleaning.applying import OverlapState, RowSlice, apply_cleaner
from denoise.series.cleaning.diagnostics import Background, CleaningDiagnostics
from denoise.series.dsp.spectra import NoiseSpectrum
from denoise.series.io.base import Recording

if TYPE_CHECKING:
    from denoise.series.cleaning.cleaner import Cleaner

MAX_ASSESSED_SAMPLES = 150_000


@dataclass(frozen=True)
class ChannelResult:
    """The statistics of one channel, computed from the values as written.

    Amplitudes are in the channel's units, and changes of an angle are measured along the circle. Times are
    in seconds from the start and frequencies in Hz or, without a rate, in samples and cycles per sample.
    Errors are estimates that treat everything kept as signal.
    """

    recording: str
    name: str
    method: str
    reason: str  # why the method was selected
    error_before: float  # rms
    error_after: float  # rms, including the quantization of the output
    removed_rms: float
    removed_share: float  # fraction of the variance
    largest_change: float
    largest_change_at: float
    periods: Sequence[float]  # of the fitted cycles
    kept_lines: Sequence[float]
    kept_background: Background | None
    kept_spikes: int
    removed_lines: Sequence[float]
    removed_spikes: int


@dataclass(frozen=True)
class RecordingResult:
    """The cleaned values of a recording, with statistics per channel."""

    values: np.ndarray  # (rows, channels), quantized as in the output
    channels: list[ChannelResult]
    noises: list[NoiseSpectrum]  # per entry of `channels`, from its longest segment
    overlap_state: OverlapState


def clean_recording(
    cleaner: Cleaner,
    recording: Recording,
    previous: OverlapState | None = None,
    following: RowSlice | None = None,
) -> RecordingResult:
    """Clean `recording`. `previous` and `following` give context from the adjacent days, if any."""
    values, overlap_state, diagnostics = apply_cleaner(cleaner, recording, previous, following)
    result = RecordingResult(recording.quantize(values), [], [], overlap_state)
    for index, name in enumerate(recording.channels):
        if np.isfinite(recording.values[:, index]).any():
            segment_diagnostics = diagnostics[index] or [
                cleaner.estimate_diagnostics(
                    name,
                    max(recording.get_segments(index), key=len)[:MAX_ASSESSED_SAMPLES],
                    recording.full_scale,
                )
            ]
            rounding = float(np.nanmean((result.values[:, index] - values[:, index]) ** 2))
            segment_diagnostics = [
                replace(each, variance_after=each.variance_after + rounding) for each in segment_diagnostics
            ]
            segment_diagnostics.sort(key=lambda each: -each.sample_count)
            result.channels.append(
                _measure_channel(cleaner, recording, index, result.values[:, index], segment_diagnostics)
            )
            result.noises.append(segment_diagnostics[0].noise)
    return result


def _measure_channel(
    cleaner: Cleaner,
    recording: Recording,
    index: int,
    after: np.ndarray,
    segment_diagnostics: Sequence[CleaningDiagnostics],
) -> ChannelResult:
    """`segment_diagnostics` starts with the longest segment, whose lines and background are reported."""
    name, before, rate = recording.channels[index], recording.values[:, index], recording.rate or 1.0
    summary, change, longest = cleaner.get_summary(name), np.abs(after - before), segment_diagnostics[0]
    deviation, removed = np.nanstd(before), float(np.sqrt(np.nanmean(change**2)))
    variances = [(each.variance_before, each.variance_after) for each in segment_diagnostics]
    errors = np.sqrt(
        np.average(variances, axis=0, weights=[each.sample_count for each in segment_diagnostics])
    ).tolist()
    background = longest.kept_background
    return ChannelResult(
        recording=recording.name,
        name=name,
        method=summary.method,
        reason=summary.reason,
        error_before=errors[0],
        error_after=errors[1],
        removed_rms=removed,
        removed_share=float(removed / deviation) ** 2 if deviation else 0.0,
        largest_change=float(np.nanmax(change)),
        largest_change_at=float(recording.timeline.elapsed[np.nanargmax(change)]),
        periods=[period / rate for period in summary.periods],
        kept_lines=[rate * line for line in longest.kept_lines],
        kept_background=background
        and Background(rate * background.low, rate * background.high, background.rms),
        kept_spikes=sum(each.kept_spikes for each in segment_diagnostics),
        removed_lines=[rate * line for line in longest.removed_lines],
        removed_spikes=sum(each.removed_spikes for each in segment_diagnostics),
    )
