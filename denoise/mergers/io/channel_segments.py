"""Identifying the strain and the masks among a file's channels, with their detector and GPS time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np

from denoise.mergers.constants import DETECTORS
from denoise.mergers.io.channels import Channel, UnusableFileError
from denoise.mergers.io.masks import INJECTION_BITS, QUALITY_BITS, translate_mask

RATE_RANGE_HZ = (1024, 16384)
"""The models use frequencies up to 512 Hz, and no detector samples faster than 16384 Hz."""
GRID_TOLERANCE_SAMPLES = 0.1
"""Sample grids with a smaller offset are treated as one, since times in text and float64 are rounded."""
Kind = Literal["strain", "quality", "injections"]
MASK_NAMES: dict[str, Kind] = {"DQMASK": "quality", "INJMASK": "injections"}
MASK_LAYOUTS = {"quality": QUALITY_BITS, "injections": INJECTION_BITS}
STRAIN_NAME = re.compile("strain|hrec|hoft", re.IGNORECASE)
SPAN_IN_NAME = re.compile(r"[-_](\d{9,10}(?:\.\d+)?)-(\d+)(?:\.[A-Za-z]\w*)*$")
"""The GPS start and duration in a conventional file name: `H-H1_STRAIN-1126259446-32.gwf`."""
DETECTOR_AT_START = re.compile(r"(?:[A-Z]-)?([HLVKG][12])(?![A-Z0-9])", re.IGNORECASE)
DETECTOR_WITHIN = re.compile(r"(?<![A-Za-z0-9])([HLVKhl]1)(?![A-Za-z0-9])")
"""A lowercase `v1` within a name is a version number."""


@dataclass(frozen=True)
class ChannelSegment:
    """One detector's strain or mask over a span without gaps."""

    source: str
    """The file as the user named it, or a description of a series in memory."""
    channel: str
    kind: Kind
    detector: str
    start: float
    """GPS seconds."""
    rate: int
    size: int
    samples: Any = field(repr=False, compare=False)
    first: int = 0
    """The index in `samples` at which the segment begins."""
    path: Path | None = None

    @property
    def end(self) -> float:
        return self.start + self.size / self.rate

    def read(self, begin: int, stop: int) -> np.ndarray:
        """Return the samples with indices `begin` to `stop`, as float64."""
        values = np.asarray(self.samples[self.first + begin : self.first + stop], np.float64)
        if len(values) != stop - begin:
            raise EOFError("unexpected end of file")
        return values

    def crop(self, start: float, end: float) -> ChannelSegment:
        """Return the part that covers GPS `start` to `end`."""
        begin = int(np.clip(np.floor((start - self.start) * self.rate), 0, self.size))
        stop = int(np.clip(np.ceil((end - self.start) * self.rate), begin, self.size))
        part = replace(
            self, start=self.start + begin / self.rate, size=stop - begin, first=self.first + begin
        )
        if isinstance(self.samples, np.ndarray):
            return replace(part, samples=self.samples[part.first : part.first + part.size], first=0)
        return part


def parse_detector(name: str) -> str | None:
    """Return the detector in the name of a channel, dataset or file, or None unless there is exactly one."""
    if leading := DETECTOR_AT_START.match(name):
        return leading[1].upper()
    found = {match.upper() for match in DETECTOR_WITHIN.findall(name)}
    return found.pop() if len(found) == 1 else None


def identify_segments(
    channels: Sequence[Channel],
    source: str,
    path: Path | None,
    detector: str | None,
    channel_suffix: str = "",
) -> list[ChannelSegment]:
    """Return the strain and the masks among one source's channels, or raise `UnusableFileError`.

    Args:
        source: The name of the file or series, for messages.
        path: The file, or None for a series in memory.
        detector: The default for channels that name none. If None, it is parsed from the file's path.
        channel_suffix: Selects the strain channel by the end of its name.
    """
    if path is not None:
        detector = detector or parse_detector(path.name) or parse_detector(path.parent.name)
        channels = [_apply_file_name_times(channel, path.name) for channel in channels]
    masks = [channel for channel in channels if _get_kind(channel) != "strain" and channel.spacing == 1]
    others = [channel for channel in channels if _get_kind(channel) == "strain"]
    strains = _select_strain_channels(others, channel_suffix) if others or not masks else []
    segments = [_create_segment(channel, source, path, detector) for channel in strains + masks]
    known = [segment for segment in segments if segment.detector in DETECTORS]
    if not known:
        raise UnusableFileError(f"is from {segments[0].detector}; only {', '.join(DETECTORS)} are known.")
    return [
        segment
        for name in DETECTORS
        for segment in _drop_auxiliary_channels([segment for segment in known if segment.detector == name])
    ]


def _get_kind(channel: Channel) -> Kind:
    return next((kind for word, kind in MASK_NAMES.items() if word in channel.name.upper()), "strain")


def _apply_file_name_times(channel: Channel, name: str) -> Channel:
    """Take the start and the rate from the file `name`, if the file has no times or they start at zero."""
    span = SPAN_IN_NAME.search(name)
    if span is None or channel.start or not channel.size:
        return channel
    return replace(channel, start=float(span[1]), spacing=channel.spacing or int(span[2]) / channel.size)


def _select_strain_channels(channels: Sequence[Channel], channel_suffix: str) -> list[Channel]:
    real = [channel for channel in channels if channel.dtype.kind == "f" and channel.size]
    if not real:
        raise UnusableFileError("holds no series of real numbers.")
    chosen = [channel for channel in real if channel.name.endswith(channel_suffix)]
    if not chosen:
        raise UnusableFileError(
            f"has no channel that ends in {channel_suffix}, only {_format_names([c.name for c in real])}."
        )
    dated = [channel for channel in chosen if channel.start is not None and channel.spacing is not None]
    if not dated:
        raise UnusableFileError(
            "does not say when it starts or at what rate. If it is strain, end its name in the GPS start "
            "and the seconds that it lasts, as in H1-1126259446-32.txt."
        )
    supported = [channel for channel in dated if _get_rate(channel) and np.isfinite(channel.start or 0)]
    if not supported:
        raise UnusableFileError(
            f"has a sample every {dated[0].spacing:g} s. The rate must be a whole number from "
            f"{RATE_RANGE_HZ[0]} to {RATE_RANGE_HZ[1]} Hz: resample it."
        )
    return supported


def _get_rate(channel: Channel) -> int:
    """Return the sample rate in Hz, or 0 unless it is an integer within `RATE_RANGE_HZ`."""
    rate = 1 / channel.spacing if channel.spacing else 0
    # A spacing that was stored as float32 has seven digits.
    is_supported = RATE_RANGE_HZ[0] - 1 < rate < RATE_RANGE_HZ[1] + 1 and abs(rate / round(rate) - 1) < 2e-7
    return round(rate) if is_supported else 0


def _create_segment(channel: Channel, source: str, path: Path | None, detector: str | None) -> ChannelSegment:
    detector = channel.detector or parse_detector(channel.name) or detector
    if detector is None:
        remedy = "Begin its name with H1_, L1_ or V1_" if path else 'Pass it in a dict, as {"H1": series}'
        raise UnusableFileError(f"does not say which detector it is from. {remedy}.")
    kind, start = _get_kind(channel), channel.start or 0.0
    rate = _get_rate(channel) if kind == "strain" else 1
    samples = channel.samples
    if kind in MASK_LAYOUTS:
        samples = translate_mask(samples, channel.bits, MASK_LAYOUTS[kind])
    return ChannelSegment(
        source, channel.name, kind, detector, start, rate, channel.size, samples, channel.first, path
    )


def _drop_auxiliary_channels(segments: list[ChannelSegment]) -> list[ChannelSegment]:
    """Return one detector's strain and masks. Two strain channels for the same time are an error."""
    strains = [segment for segment in segments if segment.kind == "strain"]
    strains = [segment for segment in strains if STRAIN_NAME.search(segment.channel)] or strains
    strains.sort(key=lambda segment: segment.start)
    for one, other in pairwise(strains):
        if one.channel != other.channel and abs(one.start - other.start) < GRID_TOLERANCE_SAMPLES / one.rate:
            names = _format_names([segment.channel for segment in strains])
            raise UnusableFileError(
                f"has several channels of {one.detector}: {names}. "
                f"Choose by the end of the name, as in '{one.source}#{re.split('[:/]', one.channel)[-1]}'."
            )
    return strains + [segment for segment in segments if segment.kind != "strain"]


def _format_names(names: Sequence[str], max_count: int = 6) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:max_count]) + (", …" if len(distinct) > max_count else "")
