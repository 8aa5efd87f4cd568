"""The text summary of a cleaned recording, shared by the terminal and the report."""

from collections.abc import Sequence

import numpy as np

from denoise.series.cleaning.results import ChannelResult, RecordingResult
from denoise.series.io.base import Recording

SHORT_SEGMENT_SAMPLES = 32
MAX_LISTED_NUMBERS = 6


def format_summary(recording: Recording, recording_result: RecordingResult) -> list[str]:
    """Return the summary's lines: one for the recording, then two per channel."""
    lines = [describe_recording(recording)]
    for result in recording_result.channels:
        lines.append(
            f"  {result.name}: method {result.method}; removed {result.removed_rms:.3g} rms, "
            f"{100 * result.removed_share:.3g}% of the variance. Estimated error {result.error_before:.3g} "
            f"rms before, {result.error_after:.3g} after. Largest change {result.largest_change:.3g}, at "
            f"{result.largest_change_at:.6g} {recording.timeline.unit}."
        )
        lines.append(f"    {describe_channel(recording, result)}")
    return lines


def describe_recording(recording: Recording) -> str:
    """Return the row count, the sample rate and the notes on how the input was interpreted."""
    rate = f" at {recording.rate:.6g} Hz" if recording.rate else ", with no rate, so durations are in samples"
    sentences = [f"{recording.name}: {len(recording.values):,} rows{rate}.", *recording.notes]
    if not recording.channels:
        sentences.append("No column looks like a measurement, so none was changed: select with --columns.")
    return " ".join(sentences)


def describe_channel(recording: Recording, result: ChannelResult) -> str:
    """Return what was removed from a channel and what was kept, with the option that would remove it."""
    frequency_unit = "Hz" if recording.rate else "cycles per sample"
    sentences = [result.reason]
    if result.periods:
        sentences.append(f"Periods: {_format_numbers(result.periods)} {recording.timeline.unit}.")
    if result.removed_lines:
        sentences.append(f"Removed lines: {_format_numbers(result.removed_lines)} {frequency_unit}.")
    if result.removed_spikes:
        sentences.append(f"Removed spikes: {result.removed_spikes:,}.")
    if result.kept_lines:
        lines = _format_numbers(result.kept_lines)
        options = f"--remove tones, or --remove {result.kept_lines[0]:.4g}"
        sentences.append(f"Kept steady lines: {lines} {frequency_unit} ({options}).")
    if background := result.kept_background:
        sentences.append(
            f"Kept a steady background of {background.rms:.3g} rms, from {background.low:.2g} to "
            f"{background.high:.2g} {frequency_unit} (--remove background; --remove drift for its slowest "
            "part)."
        )
    if result.kept_spikes:
        sentences.append(f"Kept spikes: {result.kept_spikes:,} (--remove spikes).")
    return " ".join([*sentences, *_describe_gaps(recording, recording.channels.index(result.name))])


def _format_numbers(numbers: Sequence[float]) -> str:
    more = f" and {len(numbers) - MAX_LISTED_NUMBERS} more" if len(numbers) > MAX_LISTED_NUMBERS else ""
    return ", ".join(f"{number:.5g}" for number in numbers[:MAX_LISTED_NUMBERS]) + more


def _describe_gaps(recording: Recording, channel: int) -> list[str]:
    lengths = np.array([len(segment) for segment in recording.get_segments(channel)])
    missing = np.isnan(recording.values[:, channel]).sum()
    short_fraction = lengths[lengths < SHORT_SEGMENT_SAMPLES].sum() / lengths.sum()
    sentences = []
    if len(lengths) > 1:
        sentences.append(f"Gaps split it into {len(lengths):,} segments, cleaned separately.")
        if short_fraction > 0.1:
            sentences.append(
                f"{short_fraction:.0%} of it is in segments too short to clean well. If the sampling was "
                "uniform and only the timestamps come in bursts, give --rate."
            )
    if missing:
        sentences.append(f"Samples left unchanged: {missing:,}.")
    return sentences
