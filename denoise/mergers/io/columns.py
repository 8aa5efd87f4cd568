"""Strain in columns: GWOSC's text, and the text and `.npy` files of GWpy and PyCBC."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from denoise.mergers.io.channels import (
    BLOCK_SIZE,
    Channel,
    DecodedSamples,
    UnusableFileError,
    decompress_to_file,
)
from denoise.mergers.io.time_column import split_at_gaps

NPY_MAGIC = b"\x93NUMPY"
SAMPLE_ROW_COUNT = 200
"""The time column is identified from these first rows."""
MAX_STRAIN = 1e-6
"""Seismic noise can make strain rise for hundreds of samples. A time column then has far larger values."""
MAX_COLUMNS = 8
"""Enough for a row index, the time and three detectors."""
GWOSC_DETECTOR = re.compile(r"strain for .*?\b([A-Z]\d)\b[ ,;\t\"]*(?:\(|$)", re.MULTILINE)
GWOSC_RATE = re.compile(r"([1-9]\d*) samples per second")
GWOSC_SPAN = re.compile(r"starting GPS (\d+(?:\.\d+)?) duration (\d+)")
RowReader = Callable[[Path], Iterator[np.ndarray]]
"""Reads a file as blocks of shape (rows, columns)."""


def read_npy_channels(path: Path) -> list[Channel]:
    """Return the strain columns of a `.npy` file, split at the gaps in its time column."""
    head = next(_read_npy_rows(path))[:SAMPLE_ROW_COUNT]
    return _create_channels(path, _read_npy_rows, head, [])


def read_text_channels(path: Path) -> list[Channel]:
    """Return the strain columns of a UTF-8 text table, with the times from its header or its time column."""
    from denoise.mergers.io.text_tables import NOT_STRAIN_REASON, detect_table  # imports pandas

    table, head = detect_table(path)
    if len(table.columns) > MAX_COLUMNS:
        raise UnusableFileError(NOT_STRAIN_REASON)
    preamble = "\n".join(" ".join(line.split()) for line in table.preamble)
    detector, rate, span = (pattern.search(preamble) for pattern in (GWOSC_DETECTOR, GWOSC_RATE, GWOSC_SPAN))
    if rate and span and head.shape[1] == 1:
        size = int(span[2]) * int(rate[1])
        samples = DecodedSamples(path, "strain", partial(_check_row_count, table.read_rows, size))
        channels = [Channel("strain", float(span[1]), 1 / int(rate[1]), samples, size, head.dtype)]
    else:
        channels = _create_channels(path, table.read_rows, head, table.titles)
    return [replace(channel, detector=detector[1]) for channel in channels] if detector else channels


def _create_channels(path: Path, rows: RowReader, head: np.ndarray, titles: Sequence[str]) -> list[Channel]:
    """A non-decreasing column in `head`, the first rows, is the time or a row index. Others are channels."""
    head = head[~np.isnan(head).all(1)] if np.isfinite(head).any() else head
    steps = np.diff(head, axis=0)
    rising = ~(steps < 0).any(0) & (head[-1] > MAX_STRAIN)
    time_columns = np.flatnonzero(rising & ~(steps == 1).all(0)).tolist()
    if time_columns:
        rows = partial(_drop_untimed_rows, rows, time_columns[0])
    table, width = DecodedSamples(path, "table", rows), head.shape[1]
    size = table.count_samples() // width
    series = [
        Channel(title, None, None, _ColumnSamples(table, number, width), size, head.dtype)
        for number, title in enumerate(_make_titles_distinct(titles, width))
        if not rising[number]
    ]
    if not time_columns:
        return series
    times = _ColumnSamples(table, time_columns[0], width)
    return split_at_gaps(
        (times[start : min(start + BLOCK_SIZE, size)] for start in range(0, size, BLOCK_SIZE)), series
    )


@dataclass(frozen=True)
class _ColumnSamples:
    table: DecodedSamples
    """In row-major order."""
    number: int
    width: int

    def __getitem__(self, span: slice) -> np.ndarray:
        return self.table[span.start * self.width : span.stop * self.width][self.number :: self.width]


def _make_titles_distinct(titles: Sequence[str], count: int) -> Sequence[str]:
    return titles if len(set(titles)) == count else [f"column{number + 1}" for number in range(count)]


def _drop_untimed_rows(rows: RowReader, time_column: int, path: Path) -> Iterator[np.ndarray]:
    """Drop the empty rows that spreadsheets leave."""
    for block in rows(path):
        yield block[~np.isnan(block[:, time_column])]


def _check_row_count(rows: RowReader, size: int, path: Path) -> Iterator[np.ndarray]:
    count = 0
    for block in rows(path):
        count += len(block)
        yield block
    if count != size:
        raise ValueError(f"it has {count:,} samples where its header says {size:,}")


def _read_npy_rows(path: Path) -> Iterator[np.ndarray]:
    with decompress_to_file(path) as plain:
        table = np.load(plain, mmap_mode="r")
        size, shape = len(table) if table.ndim else 0, table.shape[1:]
        if table.dtype.kind != "f" or size < 2 or len(shape) > 1 or sum(shape) > MAX_COLUMNS:
            raise UnusableFileError("is not a column of strain, or columns of time and strain.")
        for start in range(0, size, BLOCK_SIZE):
            # Mapped again for each block, or every page read would stay resident in this process.
            block = np.array(np.load(plain, mmap_mode="r")[start : start + BLOCK_SIZE], float)
            yield block.reshape(len(block), -1)
