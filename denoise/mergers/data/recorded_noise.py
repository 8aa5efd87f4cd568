"""Recorded strain as training noise for the scan experiments: whitened as in `scan`, and split by time."""

import logging
import math
import zlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from denoise.data.base import SPLITS, Split
from denoise.errors import DenoiseError
from denoise.mergers.constants import DETECTORS, G2NET_SAMPLES, WHITENED_RATE_HZ
from denoise.mergers.data.g2net import SPLIT_EDGES
from denoise.mergers.io.catalogue import find_strain
from denoise.mergers.io.strain import CBC_CAT1, DATA, SkippedFile
from denoise.mergers.search.conditioning import WINDOW_SAMPLES, whiten_strain
from denoise.mergers.sim.observing_runs import draw_asd
from denoise.runtime.cache import build_once, get_cache_entry
from denoise.runtime.cpus import count_usable_cpus
from denoise.runtime.files import atomic_path
from denoise.runtime.progress import show_progress
from denoise.runtime.source_hash import hash_source
from denoise.runtime.threads import map_in_order

CHUNK_SECONDS = 256
"""Maximum duration that is whitened with one ASD."""
MIN_OFFSET_SAMPLES = WHITENED_RATE_HZ // 2
"""Minimum offset between the detectors' windows. Light takes under 30 ms, so no real merger is coincident."""
MIN_SEGMENT_SAMPLES = 2 * WINDOW_SAMPLES
"""A segment must be long enough for such offsets."""
MIN_VALID_SECONDS = 100
"""Minimum valid strain in a detector, so that a tenth of it still holds a few windows."""
log = logging.getLogger(__name__)


class _SegmentTable(NamedTuple):
    """Contiguous segments of whitened samples, sorted by detector and then by time."""

    detector: np.ndarray
    first: np.ndarray
    """Index of the first sample, counted from GPS 0."""
    size: np.ndarray
    offset: np.ndarray
    """Index of the first sample in the cached series."""
    asd_index: np.ndarray
    """Row in the cached ASDs."""

    def select(self, selected: np.ndarray) -> _SegmentTable:
        return _SegmentTable(*(column[selected] for column in self))


class _Chunk(NamedTuple):
    segments: list[tuple[int, np.ndarray, np.ndarray]]
    """The index of the first sample, the whitened series and its ASD."""
    checksum: int
    skipped: tuple[SkippedFile, ...]


class RecordedNoise:
    """Windows of recorded noise, including its glitches. The whitened strain is cached.

    The first 80% of each detector's valid time is for training, the next 10% for validation and the last 10%
    for testing.

    Args:
        root: An input of `scan`: a file, a directory or a glob pattern, or a list of them.
    """

    def __init__(self, root: str | Sequence[str]) -> None:
        # YAML reads a directory name such as `2019` as a number.
        self.root = [str(each) for each in (root if isinstance(root, list | tuple) else [root])]
        self.strain_index = find_strain(*self.root)
        self.strain_index.require_detectors(*DETECTORS[:2])

    def draw_noise(
        self, split: Split, count: int, detectors: Sequence[str], rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """Return whitened series (`count`, detectors, 2048), and ASDs (3, 2049) in 1/√Hz from random times.

        If V1 was not recorded, its noise and its ASD are simulated.
        """
        pools, asd = self._pools[split], draw_asd(rng)
        for name, pool in pools.items():
            row = self._index["asd"][rng.choice(pool.asd_index, p=pool.size / pool.size.sum())]
            asd[DETECTORS.index(name)] = torch.from_numpy(
                np.pad(row, (0, G2NET_SAMPLES // 2 + 1 - len(row)), "edge")
            )
        offsets = dict(zip(pools, _draw_noncoincident_offsets(list(pools.values()), count, rng), strict=True))
        windows = np.lib.stride_tricks.sliding_window_view(self._series, WINDOW_SAMPLES)
        columns = [
            windows[offsets[name]]
            if name in offsets
            else rng.standard_normal((count, WINDOW_SAMPLES), np.float32)
            for name in detectors
        ]
        return torch.from_numpy(np.stack(columns, 1)), asd

    @property
    def fingerprint(self) -> str:
        """A hash of the strain, independent of the files' names and modification times."""
        return f"{int(self._index['checksum']):08x}"

    def describe_noise(self) -> str:
        seconds = {
            name: self._get_segments(name).size.sum() / WHITENED_RATE_HZ for name in self._pools["train"]
        }
        amounts = ", ".join(f"{total:,.0f} s of {name}" for name, total in seconds.items())
        virgo = "" if DETECTORS[2] in seconds else "; any V1 is simulated"
        return f"noise recorded in {', '.join(self.root)} ({amounts}{virgo}), split by time"

    @cached_property
    def _pools(self) -> dict[Split, dict[str, _SegmentTable]]:
        pools: dict[Split, dict[str, _SegmentTable]] = {split: {} for split in SPLITS}
        for name in DETECTORS:
            seconds, parts = (
                self._get_segments(name).size.sum() / WHITENED_RATE_HZ,
                _split_by_time(self._get_segments(name)),
            )
            if seconds >= MIN_VALID_SECONDS and all(len(part.size) for part in parts):
                for split, part in zip(SPLITS, parts, strict=True):
                    pools[split][name] = part
            elif name in DETECTORS[:2]:
                raise DenoiseError(
                    f"`data.root` holds {seconds:.0f} s of good {name} strain. Training needs at least "
                    f"{MIN_VALID_SECONDS} s, in segments of 10 s or more, and gains from hours."
                )
        return pools

    def _get_segments(self, detector: str) -> _SegmentTable:
        segments = _SegmentTable(*self._index["segments"].T)
        return segments.select(segments.detector == DETECTORS.index(detector))

    @cached_property
    def _path(self) -> Path:
        entry = get_cache_entry("noise", [self.strain_index.compute_fingerprint(), hash_source(__name__)])
        return build_once(entry / "series.f32", self._write_cache)

    @cached_property
    def _series(self) -> np.ndarray:
        return np.memmap(self._path, np.float32, "r")

    @cached_property
    def _index(self) -> dict[str, np.ndarray]:
        with np.load(self._path.with_name("index.npz")) as stored:
            index = dict(stored)
        for line in dict.fromkeys([*map(str, self.strain_index.skipped), *index["skipped"]]):
            log.warning("Skipped: %s", line)
        return index

    def _write_cache(self, path: Path) -> None:
        spans = list(self._list_chunks())
        chunks = map_in_order(lambda span: self._whiten_chunk(*span), spans, count_usable_cpus())
        segments: list[tuple[int, ...]] = []
        spectra: list[np.ndarray] = []
        skipped, checksum, offset = set(), 0, 0
        with path.open("wb") as file:
            for (name, _, _), chunk in zip(
                spans, show_progress(chunks, "Whitening", len(spans)), strict=True
            ):
                checksum = zlib.crc32(f"{name}{chunk.checksum}".encode(), checksum)
                skipped |= set(map(str, chunk.skipped))
                for first, series, asd in chunk.segments:
                    file.write(series.data)
                    segments.append((DETECTORS.index(name), first, len(series), offset, len(spectra)))
                    spectra.append(asd)
                    offset += len(series)
        table = np.array(segments, np.int64).reshape(-1, len(_SegmentTable._fields))
        with atomic_path(path.with_name("index.npz")) as scratch:
            np.savez(scratch, segments=table, asd=spectra, checksum=checksum, skipped=sorted(skipped))

    def _list_chunks(self) -> Iterator[tuple[str, float, float]]:
        for name in self.strain_index.detectors:
            for start, end in self.strain_index.spans(name, DATA | CBC_CAT1):
                seconds = np.linspace(
                    0, math.floor(end - start), math.ceil((end - start) / CHUNK_SECONDS) + 1
                ).round()
                yield from (
                    (name, start + first, start + second)
                    for first, second in pairwise(seconds)
                    if second > first
                )

    def _whiten_chunk(self, detector: str, start: float, end: float) -> _Chunk:
        strain = self.strain_index.read(detector, start, end)
        checksum = zlib.crc32(strain.samples.data)
        # A hardware injection is a merger, and must not be learned as noise.
        strain.samples[: strain.seconds * strain.rate][np.repeat(strain.injected(), strain.rate)] = np.nan
        stream, segments = whiten_strain(strain), []
        for begin, stop in stream.valid_segments:
            first, size = round(begin * WHITENED_RATE_HZ), round((stop - begin) * WHITENED_RATE_HZ)
            segments.append(
                (first, stream.extract(first, size), stream.get_filter((begin + stop) / 2).whitening_asd)
            )
        return _Chunk(segments, checksum, strain.skipped)


def _split_by_time(segments: _SegmentTable) -> list[_SegmentTable]:
    """Divide one detector's `segments` into the three disjoint splits."""
    ends = np.cumsum(segments.size)
    begins, parts = ends - segments.size, []
    for low, high in pairwise((np.array([0, *SPLIT_EDGES, 1]) * segments.size.sum()).astype(np.int64)):
        skip, size = (low - begins).clip(0), ends.clip(low, high) - begins.clip(low, high)
        part = segments._replace(first=segments.first + skip, offset=segments.offset + skip, size=size)
        parts.append(part.select(size >= MIN_SEGMENT_SAMPLES))
    return parts


def _draw_noncoincident_offsets(
    pools: Sequence[_SegmentTable], count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw window offsets (detectors, `count`) in the cached series, at different times in each detector."""
    offsets, times = np.zeros((2, len(pools), count), np.int64)
    pending = np.arange(count)
    while pending.size:
        for row, pool in enumerate(pools):
            start_counts = pool.size - WINDOW_SAMPLES + 1
            selected = rng.choice(len(start_counts), pending.size, p=start_counts / start_counts.sum())
            shift = rng.integers(start_counts[selected])
            offsets[row, pending], times[row, pending] = (
                pool.offset[selected] + shift,
                pool.first[selected] + shift,
            )
        pending = np.flatnonzero(
            np.any([abs(first - second) < MIN_OFFSET_SAMPLES for first, second in combinations(times, 2)], 0)
        )
    return offsets
