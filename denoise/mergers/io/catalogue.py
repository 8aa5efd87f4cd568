"""An index of strain files and series by detector and GPS time. Samples are read on demand."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import igwn_segments
import numpy as np

from denoise.errors import DenoiseError
from denoise.mergers.constants import DETECTORS
from denoise.mergers.io.channel_segments import RATE_RANGE_HZ, ChannelSegment
from denoise.mergers.io.joining import (
    check_overlaps_agree,
    compute_coverage,
    find_failing_segments,
    join_segments,
)
from denoise.mergers.io.sources import collect_segments
from denoise.mergers.io.strain import SkippedFile, Strain

MAX_FILES_IN_MESSAGE = 5
CROP_PADDING_SECONDS = 1
"""Kept beyond the ends of a cropped index, for the resampling filter."""


@dataclass(frozen=True)
class StrainIndex:
    """An index of strain. It pickles without the files' samples, and reading is thread-safe."""

    segments: tuple[ChannelSegment, ...]
    """The contiguous segments of strain."""
    masks: tuple[ChannelSegment, ...] = ()
    skipped: tuple[SkippedFile, ...] = ()
    start: float = -math.inf
    end: float = math.inf
    """GPS seconds. Nothing outside `start` to `end` is listed or read."""

    @property
    def detectors(self) -> tuple[str, ...]:
        found = {segment.detector for segment in self.segments}
        return tuple(name for name in DETECTORS if name in found)

    @property
    def files(self) -> list[Path]:
        """All input files, including the skipped ones."""
        used = [segment.path for segment in self.segments + self.masks if segment.path is not None]
        return list(dict.fromkeys(used + [Path(each.source) for each in self.skipped]))

    def spans(self, detector: str, passing: int = 0) -> igwn_segments.segmentlist:
        """Return the GPS segments that the files of `detector` cover, including any NaN samples.

        Args:
            passing: Bits of the quality mask. Seconds that lack one of them are excluded.
        """
        spans = compute_coverage([segment for segment in self.segments if segment.detector == detector])
        if passing:
            masks = [mask for mask in self.masks if (mask.detector, mask.kind) == (detector, "quality")]
            spans -= find_failing_segments(masks, passing)
        return spans & igwn_segments.segmentlist([igwn_segments.segment(self.start, self.end)])

    def read(self, detector: str, start: float, end: float) -> Strain:
        """Return the strain from GPS `start` to `end`, at the lowest rate of the files that hold it."""
        if not start <= end:
            raise DenoiseError(f"The span from GPS {start} to {end} ends before it starts.")
        own = [segment for segment in self.segments + self.masks if segment.detector == detector]
        rate = next((segment.rate for segment in own if segment.kind == "strain"), RATE_RANGE_HZ[0])
        strain = join_segments(_select_overlapping(own, start, end), detector, start, end, rate)
        begin, stop = np.ceil((np.array([self.start, self.end]) - strain.start) * strain.rate).clip(
            0, len(strain.samples)
        )
        strain.samples[: int(begin)] = strain.samples[int(stop) :] = np.nan
        return strain

    def crop(self, start: float, end: float) -> StrainIndex:
        """Return the index cropped to GPS `start` to `end`. Series in memory are cropped too."""
        start, end = max(start, self.start), min(end, self.end)
        segments, masks = (
            tuple(
                segment.crop(start - CROP_PADDING_SECONDS, end + CROP_PADDING_SECONDS)
                for segment in _select_overlapping(each, start, end)
            )
            for each in (self.segments, self.masks)
        )
        return replace(self, segments=segments, masks=masks, start=start, end=max(start, end))

    def forget_skipped(self, paths: Iterable[Path]) -> StrainIndex:
        """Return the index without `paths` in `skipped`, for files that were never meant as strain."""
        resolved = {path.resolve() for path in paths}
        skipped = tuple(each for each in self.skipped if Path(each.source).resolve() not in resolved)
        return replace(self, skipped=skipped)

    def exclude_files(self, skipped: Iterable[SkippedFile]) -> StrainIndex:
        """Return the index without the segments of the files in `skipped`, which it lists as skipped."""
        named = {each.source: each for each in (*self.skipped, *sorted(skipped))}
        segments, masks = (
            tuple(segment for segment in each if segment.source not in named)
            for each in (self.segments, self.masks)
        )
        return replace(self, segments=segments, masks=masks, skipped=tuple(named.values()))

    def require_detectors(self, *detectors: str) -> None:
        """Raise `DenoiseError` unless there is strain of all `detectors`."""
        if missing := [name for name in detectors if name not in self.detectors]:
            found = f", only of {' and '.join(self.detectors)}" if self.detectors else ""
            raise DenoiseError(
                f"There is no strain of {' or '.join(missing)}{found}. "
                f"{' and '.join(detectors)} must be among the inputs.{_format_skipped(self.skipped)}"
            )

    def compute_fingerprint(self) -> str:
        """Return a hash that changes if an indexed file is modified, or a series in memory differs."""
        digest = hashlib.sha256(repr((self.start, self.end)).encode())
        for segment in sorted(
            self.segments + self.masks,
            key=lambda segment: (segment.detector, segment.start, segment.kind, str(segment.path)),
        ):
            digest.update(
                repr((segment.detector, segment.channel, segment.start, segment.rate, segment.size)).encode()
            )
            if segment.path is None:
                digest.update(np.ascontiguousarray(segment.samples).data)
            else:
                status = segment.path.stat()
                digest.update(repr((segment.path.name, status.st_size, status.st_mtime_ns)).encode())
        return digest.hexdigest()[:16]


def find_strain(*sources: Any, start: float | None = None, end: float | None = None) -> StrainIndex:
    """Return an index of the strain in `sources`. Unusable files are listed in its `skipped`.

    Args:
        sources: Files, directories, glob patterns, frame lists, time series, and dicts and lists of them.
        start: GPS seconds. Earlier strain is excluded.
        end: GPS seconds. Later strain is excluded.
    """
    start, end = -math.inf if start is None else start, math.inf if end is None else end
    if not start < end:
        raise DenoiseError(f"The start, GPS {start}, must come before the end, GPS {end}.")
    found, skipped = collect_segments(sources)
    strains = tuple(segment for segment in found if segment.kind == "strain")
    if not strains:
        raise DenoiseError(
            str(skipped[0]) if len(skipped) == 1 else f"No strain was found.{_format_skipped(skipped)}"
        )
    masks = tuple(segment for segment in found if segment.kind != "strain")
    strain_index = StrainIndex(strains, masks, tuple(skipped)).crop(start, end)
    if not strain_index.segments:
        first, last = compute_coverage(strains).extent()
        raise DenoiseError(
            f"The strain lies from GPS {first:.0f} to {last:.0f}, with none in the requested interval."
        )
    for detector in strain_index.detectors:
        check_overlaps_agree([segment for segment in strain_index.segments if segment.detector == detector])
    return strain_index


def _select_overlapping(segments: Iterable[ChannelSegment], start: float, end: float) -> list[ChannelSegment]:
    return [segment for segment in segments if segment.start < end and segment.end > start]


def _format_skipped(skipped: Iterable[SkippedFile]) -> str:
    lines = [f"\n{each}" for each in skipped]
    more = len(lines) - MAX_FILES_IN_MESSAGE
    return "".join(lines[:MAX_FILES_IN_MESSAGE]) + (
        f"\n{more:,} more files were skipped." if more > 0 else ""
    )
