"""The entry points for reading files and objects as recordings, and for writing cleaned values back."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from denoise.errors import DenoiseError
from denoise.runtime.files import atomic_path
from denoise.series.io.assembly import assemble_recordings, merge_changes
from denoise.series.io.base import Recording
from denoise.series.io.formats.registry import detect_format, open_object
from denoise.series.io.options import ReadOptions, normalize_list
from denoise.series.io.sources import Source, find_sources
from denoise.series.io.table import Contents

Values = Sequence[np.ndarray]  # one (rows, channels) array per recording


class OpenFile(NamedTuple):
    recordings: list[Recording]  # one per timeline and --by group
    write: Callable[[Path, Values], None]


class OpenObject(NamedTuple):
    recordings: list[Recording]
    rebuild: Callable[[Values], Any]


def open_source(source: Source, options: ReadOptions) -> OpenFile:
    """Read `source` in its detected format."""
    return open_contents(detect_format(source).read(source, options), source.name, options)


def open_contents(contents: Contents, name: str, options: ReadOptions) -> OpenFile:
    recordings = assemble_recordings(name, contents.tables, options)

    def write(path: Path, cleaned: Values) -> None:
        # Only Python writes the output: several format libraries ignore write errors or crash on them.
        with atomic_path(path) as partial_path, partial_path.open("wb") as file:
            file.writelines(contents.encode(merge_changes(recordings, cleaned), path.suffix.lower()))

    return OpenFile(recordings, write)


def open_data(data: Any, name: str, options: ReadOptions) -> OpenObject:
    """Read an in-memory object, called `name` in messages."""
    held = open_object(data, name, options)
    recordings = assemble_recordings(name, held.tables, options)
    return OpenObject(recordings, lambda cleaned: held.rebuild(merge_changes(recordings, cleaned)))


def find_single_source(path: str | Path, product: str | None = None, satellite: str | None = None) -> Source:
    """Return the file at `path`, or the GRACE archive member that `product` and `satellite` select."""
    first, *others = find_sources([Path(path)], product, satellite)
    if others:
        names = ", ".join(source.name for source in [first, *others])
        raise DenoiseError(f"{path} holds {names}. Choose one by its satellite, or unpack it.")
    return first


def read_recording(
    path: str | Path,
    columns: Sequence[str] | None = None,
    rate: float | None = None,
    product: str | None = None,
    satellite: str | None = None,
    encoding: str = "utf-8",
) -> Recording:
    """Return the first recording in a file. The arguments are those of `denoise.clean`; `rate` is in Hz."""
    options = ReadOptions(columns=normalize_list(columns), rate=rate, encoding=encoding)
    return open_source(find_single_source(path, product, satellite), options).recordings[0]


class NoiseSample:
    """The recordings in `source`, which is a `Source` or an in-memory object."""

    def __init__(self, source: Any, options: ReadOptions) -> None:
        self._data, self._options = source, options
        self.recordings = self._read(options)

    def select_matching(self, data: Recording) -> Recording:
        """Return the noise recording with the sensor and channels of `data`."""
        sample = _select_best_match(self.recordings, data)
        if len(sample.channels) != len(data.channels):
            # A coarse sensor at rest can be classified as a flag, so select the data's columns explicitly.
            count = len(data.channels)
            is_bare = isinstance(self._data, np.ndarray) and self._data.size == count * len(sample.values)
            columns = tuple(range(count)) if is_bare else tuple(data.channels)
            with suppress(DenoiseError):
                sample = _select_best_match(self._read(replace(self._options, columns=columns)), data)
        return sample

    def _read(self, options: ReadOptions) -> list[Recording]:
        if isinstance(self._data, Source):
            return open_source(self._data, options).recordings
        return open_data(self._data, "The noise sample", options).recordings


def _select_best_match(recordings: list[Recording], data: Recording) -> Recording:
    names = set(data.channels)
    return max(recordings, key=lambda each: (len(names & set(each.channels)), each.part == data.part))
