"""Joining the segments that cover a time span into one series of strain."""

import math
from collections.abc import Sequence

import igwn_segments
import numpy as np

from denoise.errors import DenoiseError
from denoise.mergers.io.channel_segments import GRID_TOLERANCE_SAMPLES, ChannelSegment
from denoise.mergers.io.sources import skip_if_unusable
from denoise.mergers.io.strain import ALL_BITS_SET, SkippedFile, Strain

FILTER_HALF_WIDTH_SAMPLES, FILTER_KAISER_BETA = 64, 14.0
"""The resampling filter, in samples of the lower rate. Seismic noise is 10,000 times the in-band noise, so
the usual passband ripple of 0.1% would leave a step where two rates meet."""
COMPARISON_SECONDS, COMPARISON_MARGIN_SECONDS = 64, 4
"""The part of an overlap that is compared, and the margin at its ends, where filters ring."""
MAX_COMPARISONS = 3
COMPARISON_RELATIVE_TOLERANCE = 1e-4
"""Relative to the standard deviation. Copies in float32 or in text differ by less."""


def join_segments(
    segments: Sequence[ChannelSegment], detector: str, start: float, end: float, rate: int
) -> Strain:
    """Return the strain from GPS `start` to `end`, at the lowest rate of `segments`, or `rate` Hz if
    empty."""
    skipped: list[SkippedFile] = []
    while True:
        damaged = {each.source for each in skipped}
        strains = sorted(
            (segment for segment in segments if segment.kind == "strain" and segment.source not in damaged),
            key=lambda segment: (segment.rate, segment.start),
        )
        first = start
        if strains:
            rate, origin = strains[0].rate, strains[0].start
            first = origin + math.ceil((start - origin) * rate - GRID_TOLERANCE_SAMPLES) / rate
        samples = np.full(round((end - start) * rate), np.nan)
        for segment in strains:
            with skip_if_unusable(segment.source, skipped):
                _fill_missing(samples, first, rate, segment)
        masks = {}
        for kind in ("quality", "injections"):
            masks[kind] = np.full(math.ceil(first + end - start) - math.floor(first), ALL_BITS_SET, np.uint32)
            for segment in segments:
                if segment.kind == kind and segment.source not in damaged:
                    with skip_if_unusable(segment.source, skipped):
                        _intersect_mask(masks[kind], math.floor(first), segment)
        # No sample of a corrupt file is used, so repeat without it.
        if {each.source for each in skipped} == damaged:
            named = tuple({each.source: each for each in skipped}.values())
            return Strain(detector, first, rate, samples, masks["quality"], masks["injections"], named)


def _fill_missing(samples: np.ndarray, start: float, rate: int, segment: ChannelSegment) -> None:
    """Copy `segment` into the NaN entries of `samples`, which start at GPS `start` and have `rate` Hz."""
    # Every `down`th sample of a faster segment lies on a grid of `rate`. Find the phase nearest to ours.
    common = math.gcd(rate, segment.rate)
    up, down = rate // common, segment.rate // common
    positions = (segment.start - start + np.arange(down) / segment.rate) * rate
    phase = int(np.abs(positions - positions.round()).argmin())
    offset = round(positions[phase])
    begin, stop = max(offset, 0), min(offset - (phase - segment.size) * up // down, len(samples))
    if begin >= stop or not (missing := np.isnan(samples[begin:stop])).any():
        return
    if segment.rate == rate:
        values = segment.read(begin - offset, stop - offset)
    else:
        values = _resample_segment(segment, phase, up, down, begin - offset, stop - offset)
    np.copyto(samples[begin:stop], values, where=missing)
    if abs(positions[phase] - offset) > GRID_TOLERANCE_SAMPLES:
        # An offset of a fraction of a sample would leave a step, so insert a gap.
        edges = begin + np.flatnonzero(np.diff(missing, prepend=False, append=False))
        samples[edges[(edges > 0) & (edges < len(samples))]] = np.nan


def _resample_segment(
    segment: ChannelSegment, phase: int, up: int, down: int, begin: int, stop: int
) -> np.ndarray:
    """Resample `segment` by `up / down`, starting at its sample `phase`, and return `[begin:stop]`."""
    from scipy import signal

    skip = max(begin - FILTER_HALF_WIDTH_SAMPLES, 0) // up
    last = min(phase + -(-(stop + FILTER_HALF_WIDTH_SAMPLES) * down // up), segment.size)
    values = segment.read(phase + skip * down, last)
    if len(values) < 2:
        return np.full(stop - begin, np.nan)
    taps = signal.firwin(
        2 * FILTER_HALF_WIDTH_SAMPLES * down + 1, 1 / down, window=("kaiser", FILTER_KAISER_BETA)
    )
    slower = signal.resample_poly(values, up, down, window=taps, padtype="antireflect")
    return slower[begin - skip * up : stop - skip * up]


def _intersect_mask(mask: np.ndarray, start: int, segment: ChannelSegment) -> None:
    """AND `segment` into `mask`, which has one entry per second from GPS `start`."""
    offset = round(segment.start - start)
    begin, stop = max(offset, 0), min(offset + segment.size, len(mask))
    if begin < stop:
        mask[begin:stop] &= (
            np.nan_to_num(segment.read(begin - offset, stop - offset)).astype(np.int64).astype(np.uint32)
        )


def compute_coverage(segments: Sequence[ChannelSegment]) -> igwn_segments.segmentlist:
    """Return the GPS segments that `segments` cover. Boundaries that differ only by rounding are merged."""
    spans = igwn_segments.segmentlist()
    for segment in sorted(segments, key=lambda segment: segment.start):
        if spans and segment.start <= spans[-1][1] + GRID_TOLERANCE_SAMPLES / segment.rate:
            spans[-1] = igwn_segments.segment(spans[-1][0], max(spans[-1][1], segment.end))
        else:
            spans.append(igwn_segments.segment(segment.start, segment.end))
    return spans


def find_failing_segments(masks: Sequence[ChannelSegment], bits: int) -> igwn_segments.segmentlist:
    """Return the GPS segments in which any of `masks` lacks one of `bits`."""
    spans = igwn_segments.segmentlist()
    for segment in masks:
        start, mask = round(segment.start), np.full(segment.size, ALL_BITS_SET, np.uint32)
        with skip_if_unusable(segment.source, []):  # the file is reported when its strain is read
            _intersect_mask(mask, start, segment)
        edges = start + np.flatnonzero(np.diff(mask & bits != bits, prepend=False, append=False))
        spans.extend(igwn_segments.segment(*pair) for pair in edges.reshape(-1, 2).tolist())
    return spans.coalesce()


def check_overlaps_agree(segments: Sequence[ChannelSegment]) -> None:
    """Raise `DenoiseError` if `segments` hold two versions of the strain, as with and without injections.

    Only the first few long overlaps are compared, which is cheap and detects mixed-up directories.
    """
    compared = 0
    latest_by_rate: dict[int, ChannelSegment] = {}
    for segment in sorted(segments, key=lambda segment: segment.start):
        other = latest_by_rate.setdefault(segment.rate, segment)
        start, end = (
            segment.start + COMPARISON_MARGIN_SECONDS,
            min(segment.end, other.end) - COMPARISON_MARGIN_SECONDS,
        )
        if other is not segment and end - start >= 1 and compared < MAX_COMPARISONS:
            compared += 1
            one, two = (
                join_segments(
                    [each], each.detector, start, min(end, start + COMPARISON_SECONDS), each.rate
                ).samples
                for each in (other, segment)
            )
            both = np.isfinite(one) & np.isfinite(two) & (one != 0) & (two != 0)
            if both.any() and np.abs(one - two)[both].max() > COMPARISON_RELATIVE_TOLERANCE * one[both].std():
                raise DenoiseError(
                    f"{other.source} and {segment.source} hold different {segment.detector} strain for "
                    f"the same time, from GPS {segment.start:.0f}. Name only one of them."
                )
        if segment.end > other.end:
            latest_by_rate[segment.rate] = segment
