"""Parsing the numeric columns of a text table, in blocks of rows."""

import io
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from denoise.errors import DenoiseError
from denoise.mergers.io.channels import BLOCK_SIZE, UnusableFileError, open_text
from denoise.tabular.cells import detect_decimal_mark, is_number
from denoise.tabular.dialect import detect_dialect
from denoise.tabular.grid import Grid
from denoise.tabular.header import find_column_names
from denoise.tabular.layout import find_first_row

SAMPLE_LINE_COUNT, MAX_LINE_CHARACTERS = 200, 4096
"""The dialect is detected from these first lines."""
NOT_STRAIN_REASON = "is not strain in HDF5, GWF, text or .npy."
DECODING_ERRORS = "backslashreplace"
"""Comments may be in any ASCII-based encoding. An undecodable byte within a number still fails to parse."""
MAX_LAST_SAMPLE_RATIO = 1e3
"""An unterminated last number that exceeds all others by this factor has lost digits of its exponent."""
NON_FINITE = re.compile(r"\b(?:nan|inf)\b", re.IGNORECASE)


@dataclass(frozen=True)
class TextTable:
    """The layout of a text table."""

    separator: str
    """A space stands for any whitespace."""
    decimal_mark: str
    comment_mark: str
    """The rest of a row after it is ignored: `#`, or the `;` or `,` that terminates each row."""
    preamble: tuple[str, ...]
    """The lines above the numbers."""
    columns: tuple[int, ...]
    """The indices of the numeric columns."""
    titles: tuple[str, ...]
    """Their names, empty where the header has none."""

    def read_rows(self, path: Path) -> Iterator[np.ndarray]:
        """Yield float64 blocks (rows, columns). A number that the end of the file truncates is NaN."""
        with open_text(path, DECODING_ERRORS) as file:
            blocks = self.parse_rows(file)
            block, peaks = next(blocks), np.zeros(len(self.columns))
            for following in blocks:
                peaks = np.fmax(peaks, np.fmax.reduce(np.abs(block)))
                yield block
                block = following
        peaks = np.fmax(peaks, np.fmax.reduce(np.abs(block[:-1]), initial=0))
        is_outlier = (np.abs(block[-1]) > MAX_LAST_SAMPLE_RATIO * peaks) & (peaks > 0)
        if is_outlier.any() and not _ends_with_newline(path):
            block = np.vstack([block[:-1], np.where(is_outlier, np.nan, block[-1])])
        yield block

    def parse_rows(self, file: IO[str]) -> Iterator[np.ndarray]:
        """Like `read_rows`, from a file that is open at its start."""
        for _ in self.preamble:  # pandas' `skiprows` would continue a quotation over the next lines
            file.readline()
        chunks = pd.read_csv(
            file,
            sep=r"\s+" if self.separator == " " else self.separator,
            decimal=self.decimal_mark,
            header=None,
            usecols=self.columns,
            comment=self.comment_mark,
            skipinitialspace=True,
            dtype=float,
            chunksize=BLOCK_SIZE,
        )
        for chunk in chunks:
            yield chunk.to_numpy()


def detect_table(path: Path) -> tuple[TextTable, np.ndarray]:
    """Return the layout of the text table at `path`, and its first rows, of shape (rows, columns)."""
    with open_text(path, DECODING_ERRORS) as file:
        lines = islice(iter(partial(file.readline, MAX_LINE_CHARACTERS), ""), SAMPLE_LINE_COUNT)
        text = "".join(lines)
    if "\0" in text:  # UTF-16 or binary data
        raise UnusableFileError("is not UTF-8 text. Save it as UTF-8 or, if it is damaged, copy it again.")
    # Strain that begins with a gap is still a numeric column.
    content = NON_FINITE.sub("0", text).encode()
    try:
        dialect = detect_dialect(content, path.name)
        if not dialect.value_indices:
            raise UnusableFileError(NOT_STRAIN_REASON)
        grid = Grid(content, dialect.separator)
        start = find_first_row(grid, dialect, None, path.name)
        names = find_column_names(grid, dialect, start, None, path.name)
    except DenoiseError as error:  # its message names options that only `clean` has
        raise UnusableFileError(NOT_STRAIN_REASON) from error
    rows = [grid.get_cells(line) for line in range(start, len(grid))]
    numbers = [(index, cell) for cells in rows for index, cell in enumerate(cells) if is_number(cell)]
    columns = tuple(sorted({index for index, _ in numbers} & set(dialect.value_indices)))
    if len(rows) < 2 or not columns:
        raise UnusableFileError(NOT_STRAIN_REASON)
    decimal_mark = detect_decimal_mark([cell for _, cell in numbers]) or "."
    *preamble, first_row = text.split("\n")[: grid.get_line_number(start)]
    last_character = first_row.rstrip()[-1:]
    table = TextTable(
        dialect.separator,
        decimal_mark,
        last_character if last_character in {";", ","} - {dialect.separator, decimal_mark} else "#",
        tuple(preamble),
        columns,
        tuple("" if names[index] == f"column {index + 1}" else names[index] for index in columns),
    )
    return table, next(table.parse_rows(io.StringIO(text)))


def _ends_with_newline(path: Path) -> bool:
    with open_text(path, DECODING_ERRORS) as file:
        return deque(file, maxlen=1)[0].endswith("\n")
