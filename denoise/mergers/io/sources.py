"""Resolving the user's inputs (files, directories, patterns, frame lists and series) to segments of
strain."""

import glob
import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from denoise.errors import DenoiseError
from denoise.mergers.constants import DETECTORS
from denoise.mergers.io import columns, frames, hdf5
from denoise.mergers.io.channel_segments import ChannelSegment, identify_segments, parse_detector
from denoise.mergers.io.channels import CORRUPTION_ERRORS, Channel, UnusableFileError, open_bytes
from denoise.mergers.io.frame_lists import is_frame_list, read_frame_list
from denoise.mergers.io.strain import SkippedFile

SUFFIXES = (".hdf5", ".hdf", ".h5", ".gwf", ".txt", ".csv", ".tsv", ".dat", ".npy")
"""The files that are read from a directory, with or without `.gz`."""
READERS = {
    hdf5.MAGIC: hdf5.read_hdf5_channels,
    frames.MAGIC: frames.read_frame_channels,
    columns.NPY_MAGIC: columns.read_npy_channels,
}
WAV_MAGIC = b"RIFF"


def collect_segments(sources: Sequence[Any]) -> tuple[list[ChannelSegment], list[SkippedFile]]:
    """Return the strain and the masks in `sources`, and the files that are unusable.

    Series that do not name their detector are taken as H1, L1 and V1, in the order of `sources`.
    """
    if len(sources) == 1 and isinstance(sources[0], list | tuple):
        sources = sources[0]
    segments: list[ChannelSegment] = []
    skipped: list[SkippedFile] = []
    seen = set()
    for position, source in enumerate(sources):
        for item, key in _flatten_sources(source):
            if not isinstance(item, str | os.PathLike):
                segments += _convert_series(
                    item, key, DETECTORS[position] if position < len(DETECTORS) else None
                )
                continue
            paths, channel_suffix = _expand_pattern(os.fspath(item))
            queue = deque(paths)
            while queue:
                path = queue.popleft()
                with skip_if_unusable(str(path), skipped):
                    if (identity := (os.path.realpath(path), key, channel_suffix)) in seen:
                        continue
                    seen.add(identity)
                    if is_frame_list(path):
                        queue.extendleft(reversed(read_frame_list(path)))
                        continue
                    channels, detector = _read_channels(path.absolute()), parse_detector(key)
                    segments += identify_segments(
                        channels, str(path), path.absolute(), detector, channel_suffix
                    )
    return segments, skipped


@contextmanager
def skip_if_unusable(source: str, skipped: list[SkippedFile]) -> Iterator[None]:
    """Suppress the block's errors from reading `source`, and append their cause to `skipped`."""
    try:
        yield
    except UnusableFileError as error:
        skipped.append(SkippedFile(source, str(error)))
    except (PermissionError, FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        skipped.append(SkippedFile(source, f"cannot be opened: {os.strerror(error.errno or 0)}."))
    except UnicodeDecodeError as error:
        cause = f"is not UTF-8 text: it has the byte 0x{error.object[error.start]:02x}."
        skipped.append(SkippedFile(source, f"{cause} Save it as UTF-8 or, if it is damaged, copy it again."))
    except CORRUPTION_ERRORS as error:
        cause = " ".join(str(error).split()).rstrip(".")
        skipped.append(SkippedFile(source, f"is truncated or damaged ({cause}). Download or copy it again."))


def _flatten_sources(source: Any, key: str = "") -> Iterator[tuple[Any, str]]:
    """Yield each path and series in nested dicts and lists, with its innermost dict key."""
    if isinstance(source, Mapping):
        for name, item in source.items():
            yield from _flatten_sources(item, str(name))
    elif isinstance(source, list | tuple | set | Iterator):
        for item in source:
            yield from _flatten_sources(item, key)
    else:
        yield source, key


def _expand_pattern(text: str) -> tuple[list[Path], str]:
    """Return the files that match a path or a glob pattern, and the channel suffix after a `#`."""
    for pattern, _, channel_suffix in ((text, "", ""), text.rpartition("#")):
        pattern = os.path.expanduser(pattern)  # noqa: PTH111
        matches = [pattern] if os.path.lexists(pattern) else glob.glob(pattern, recursive=True)  # noqa: PTH207
        if matches:
            found = [file for match in sorted(map(Path, matches)) for file in _list_files(match)]
            if not found:
                raise DenoiseError(f"{pattern} holds no files that end in {', '.join(SUFFIXES)}.")
            return found, channel_suffix
    raise DenoiseError(f"There is no file {text}. Check the path.")


def _list_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found, visited = [], set()
    for parent, children, names in os.walk(path, followlinks=True):
        visited.add(os.path.realpath(parent))
        children[:] = [
            child
            for child in children
            if not child.startswith(".") and os.path.realpath(Path(parent, child)) not in visited
        ]
        found += [
            Path(parent, name)
            for name in names
            if name.lower().removesuffix(".gz").endswith(SUFFIXES) and not name.startswith(".")
        ]
    return sorted(found)


def _read_channels(path: Path) -> list[Channel]:
    with open_bytes(path) as file:
        head = file.read(8)
    for magic, reader in READERS.items():
        if head.startswith(magic):
            return reader(path)
    if head.startswith(WAV_MAGIC):
        raise UnusableFileError(
            "is a sound file, which stores neither the strain's units nor its time. Write it as .hdf5."
        )
    if not head:
        raise EOFError("it is empty")
    if h5py.is_hdf5(path):  # after a user block, as MATLAB writes it
        return hdf5.read_hdf5_channels(path)
    if path.name.lower().removesuffix(".gz").endswith((".hdf5", ".hdf", ".h5", ".gwf")):
        raise ValueError("it does not begin as HDF5 or GWF does")
    return columns.read_text_channels(path)


def _convert_series(series: Any, key: str, by_position: str | None) -> list[ChannelSegment]:
    name = str(getattr(series, "name", None) or getattr(series, "channel", None) or key)
    if hasattr(series, "delta_t"):
        start, spacing, values = float(series.start_time), float(series.delta_t), series.numpy()
    elif hasattr(series, "t0"):
        try:
            start, spacing, values = series.t0.to_value("s"), series.dt.to_value("s"), series.value
        except ValueError as error:
            raise DenoiseError(f"The series {name} is not evenly sampled in time. Resample it.") from error
    else:
        raise DenoiseError(f"Strain is a path or a PyCBC or GWpy TimeSeries, not {type(series).__name__}.")
    detector = parse_detector(key) or parse_detector(name) or by_position
    source = f"The {detector or 'last'} series"
    values = np.asarray(values)
    channel = Channel(
        name, float(start), float(spacing), values, len(values), values.dtype, detector=detector
    )
    try:
        return identify_segments([channel], source, None, None)
    except UnusableFileError as error:
        raise DenoiseError(f"{source} {error}") from error
