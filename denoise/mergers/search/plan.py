"""Division of the search time into jobs. Each job is one analysis chunk, within which time slides are cyclic.

The division depends on the times that have data, and not on the file boundaries.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import igwn_segments as segments

from denoise.mergers.constants import WHITENED_RATE_HZ
from denoise.mergers.search.chunk import MAX_CHUNK_SECONDS

MIN_SECONDS_BEFORE, MIN_SECONDS_AFTER = 0.2, 0.05
"""Valid data that is required before and after a merger."""


class Job(NamedTuple):
    """The detectors and the times of one analysis chunk."""

    detectors: tuple[str, ...]
    spans: tuple[segments.segment, ...]
    """GPS intervals of the merger times to search."""

    @property
    def seconds(self) -> float:
        return sum(map(abs, self.spans))


def find_coincident_times(
    usable: Mapping[str, segments.segmentlist], time_range: segments.segment
) -> dict[tuple[str, ...], segments.segmentlist]:
    """Find the merger times at which both H1 and L1 have data.

    Args:
        usable: Valid GPS intervals of each detector.
        time_range: GPS interval to which the result is limited. It may be infinite.

    Returns:
        GPS intervals for the keys `("H1", "L1", "V1")` and `("H1", "L1")`. They do not overlap.
    """
    searchable = {
        detector: segments.segmentlist(
            segments.segment(
                _round_to_sample(start + MIN_SECONDS_BEFORE), _round_to_sample(end - MIN_SECONDS_AFTER)
            )
            for start, end in spans
            if end - start > MIN_SECONDS_BEFORE + MIN_SECONDS_AFTER
        )
        for detector, spans in usable.items()
    }
    h1_and_l1 = (
        searchable["H1"]
        & searchable["L1"]
        & segments.segmentlist([segments.segment(*map(_round_to_sample, time_range))])
    )
    virgo = searchable.get("V1", segments.segmentlist())
    return {("H1", "L1", "V1"): h1_and_l1 & virgo, ("H1", "L1"): h1_and_l1 - virgo}


def plan_jobs(times: Mapping[tuple[str, ...], segments.segmentlist]) -> list[Job]:
    """Return jobs that cover `times`, a result of `find_coincident_times`, sorted by time.

    Long segments are split at multiples of `MAX_CHUNK_SECONDS`, so that a missing file changes only the
    nearby jobs. The remainders and the short segments are combined, since a short chunk allows few slides.
    """
    jobs = []
    for detectors, spans in times.items():
        remainders = []
        for start, end in spans:
            first = math.ceil(start / MAX_CHUNK_SECONDS + 0.5)
            last = math.floor(end / MAX_CHUNK_SECONDS - 0.5)
            if first >= last:
                remainders.append(segments.segment(start, end))
                continue
            boundaries = [float(index * MAX_CHUNK_SECONDS) for index in range(first, last + 1)]
            jobs += [Job(detectors, (segments.segment(span),)) for span in pairwise(boundaries)]
            remainders += [segments.segment(start, boundaries[0]), segments.segment(boundaries[-1], end)]
        jobs += [Job(detectors, chunk) for chunk in split_evenly(remainders, MAX_CHUNK_SECONDS)]
    return sorted(jobs, key=lambda job: job.spans)


def split_evenly(
    spans: Sequence[segments.segment], max_seconds: float
) -> Iterator[tuple[segments.segment, ...]]:
    """Concatenate `spans`, and split them into the fewest equal parts of at most `max_seconds`."""
    sample_count = round(sum(map(abs, spans)) * WHITENED_RATE_HZ)
    if not sample_count:
        return
    part_seconds = (
        math.ceil(sample_count / math.ceil(sample_count / WHITENED_RATE_HZ / max_seconds)) / WHITENED_RATE_HZ
    )
    part: list[segments.segment] = []
    remaining_seconds = part_seconds
    for start, end in spans:
        while start < end:
            duration = min(remaining_seconds, end - start)
            part.append(segments.segment(start, start + duration))
            start, remaining_seconds = start + duration, remaining_seconds - duration
            if not remaining_seconds:
                yield tuple(part)
                part, remaining_seconds = [], part_seconds
    if part:
        yield tuple(part)


def compute_slide_count(
    seconds: float, chunk_durations: Sequence[float], get_max_slide_count: Callable[[float], int]
) -> int:
    """Return the fewest slides per chunk that give `seconds` of background, or the most that a
    chunk allows."""
    limits = [get_max_slide_count(chunk) for chunk in chunk_durations]

    def compute_background_seconds(slides: int) -> float:
        return sum(chunk * min(slides, limit) for chunk, limit in zip(chunk_durations, limits, strict=True))

    return bisect_left(range(max(limits)), seconds, key=compute_background_seconds)


def _round_to_sample(time: float) -> float:
    """Round a GPS time to a whitened sample, so that sums and differences are exact."""
    return round(time * WHITENED_RATE_HZ) / WHITENED_RATE_HZ if math.isfinite(time) else time
