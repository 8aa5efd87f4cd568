"""The conditioned data of all detectors for one contiguous segment of a job."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import igwn_segments as segments
import numpy as np

from denoise.mergers.constants import WHITENED_RATE_HZ
from denoise.mergers.dsp.validity import find_runs
from denoise.mergers.io.catalogue import StrainIndex
from denoise.mergers.io.strain import CBC_CAT2, SkippedFile, Strain
from denoise.mergers.search.chunk import CONTEXT_SECONDS, Block
from denoise.mergers.search.conditioning import WhitenedStream, whiten_strain
from denoise.mergers.search.plan import find_coincident_times

MAX_BLOCK_SECONDS = 64
GATING_MARGIN_SECONDS = CONTEXT_SECONDS + 4
"""Time around the merger times in which a glitch can affect the filter outputs."""
READ_MARGIN_SECONDS = GATING_MARGIN_SECONDS + 2
MIN_PSD_SECONDS = 192
"""Minimum duration to read, if available. A PSD from it loses 0.15% of the SNR."""
FLAG_WINDOW_SECONDS = (0.5, 0.1)
"""Time before and after a merger in which a data-quality or injection flag applies to it."""


@dataclass(frozen=True)
class ConditionedSegment:
    """Whitened streams, with their searchable times and flags."""

    streams: list[WhitenedStream]
    """H1, L1 and optionally V1."""
    times: dict[tuple[str, ...], segments.segmentlist]
    """The merger times that can be searched, for each set of detectors."""
    flag_segments: dict[str, segments.segmentlist]
    """GPS intervals of each flag, by name."""
    skipped: set[SkippedFile]
    """Files that were found to be damaged while reading."""

    def get_flags(self, time: float) -> list[str]:
        """Return the names of the flags that apply to a merger at GPS `time`."""
        window = segments.segment(time - FLAG_WINDOW_SECONDS[0], time + FLAG_WINDOW_SECONDS[1])
        return [name for name, spans in self.flag_segments.items() if spans.intersects_segment(window)]

    def build_blocks(self, detectors: Sequence[str]) -> list[Block]:
        """Split the time at which exactly `detectors` have data into blocks."""
        blocks = []
        for start, end in self.times[tuple(detectors)]:
            boundaries = np.linspace(
                0, (end - start) * WHITENED_RATE_HZ, math.ceil((end - start) / MAX_BLOCK_SECONDS) + 1
            )
            spans = pairwise((start + boundaries.round() / WHITENED_RATE_HZ).tolist())
            blocks += [build_block(self.streams[: len(detectors)], *span) for span in spans]
        return blocks


def build_block(streams: Sequence[WhitenedStream], start: float, end: float) -> Block:
    """Copy the data for the merger times from GPS `start` to `end` into a block."""
    first = round((start - CONTEXT_SECONDS) * WHITENED_RATE_HZ)
    count = round((end - start + 2 * CONTEXT_SECONDS) * WHITENED_RATE_HZ)
    series = np.stack([stream.extract(first, count) for stream in streams])
    asd = np.stack([stream.get_filter((start + end) / 2).asd for stream in streams])
    return Block(start, end - start, series, asd.astype(np.float32))


def compute_read_segment(span: segments.segment, recorded: segments.segmentlist) -> segments.segment:
    """Extend `span` to whole GPS seconds with margins, within the interval of `recorded` that contains it."""
    earliest, latest = recorded[recorded.find(span)]
    seconds = max(abs(span) + 2 * READ_MARGIN_SECONDS, MIN_PSD_SECONDS)
    start = max(earliest, min((sum(span) - seconds) / 2, latest - seconds))
    return segments.segment(math.floor(start), math.ceil(min(latest, start + seconds)))


def read_segment(
    span: segments.segment, strain_index: StrainIndex, read_segments: dict[str, segments.segment]
) -> ConditionedSegment:
    """Read each detector's GPS interval in `read_segments`, and condition it for the merger times `span`."""
    streams = []
    skipped: set[SkippedFile] = set()
    flag_segments = {"hardware_injection": segments.segmentlist()}
    for detector, interval in read_segments.items():
        strain = strain_index.read(detector, *interval)
        streams.append(whiten_strain(strain).crop(span.protract(GATING_MARGIN_SECONDS)))
        flag_segments["hardware_injection"] |= _convert_mask_to_segments(strain, strain.injected())
        flag_segments[f"cat2_{detector}"] = _convert_mask_to_segments(
            strain, ~strain.passes_quality(CBC_CAT2)
        )
        skipped.update(strain.skipped)
    times = find_coincident_times({stream.detector: stream.valid_segments for stream in streams}, span)
    return ConditionedSegment(streams, times, flag_segments, skipped)


def _convert_mask_to_segments(strain: Strain, mask: np.ndarray) -> segments.segmentlist:
    return segments.segmentlist(map(segments.segment, (strain.start + find_runs(mask)).tolist()))
