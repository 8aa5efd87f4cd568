"""Delimited text. The output keeps the layout of the input."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from denoise.errors import DenoiseError
from denoise.series.io.base import NoRowsError
from denoise.series.io.options import ReadOptions, find_columns
from denoise.series.io.sources import Source
from denoise.series.io.table import Changes, Column, Contents, Table
from denoise.tabular import cells
from denoise.tabular.dialect import COMMENT, detect_dialect
from denoise.tabular.grid import BYTE_ORDER_MARK, Grid
from denoise.tabular.header import find_column_names
from denoise.tabular.layout import classify_lines, find_first_row
from denoise.tabular.names import is_time_name
from denoise.tabular.timestamps import RowLocator, find_first_timestamp

MAX_SHORT_TABLE_COLUMNS = 64  # a wider table with fewer rows than columns is transposed
CELLS_PER_BLOCK = 1 << 17  # bounds the memory for writing
MAX_SPARSE_FILL = 0.1  # an unparsable column with fewer cells filled holds metadata


def read_text(source: Source, options: ReadOptions) -> Contents:
    text = TextTable(source.read(), source.name, options)
    return Contents([text.table], text.encode)


class TextTable:
    """A parsed `table`, with the index of the line of each row in `lines`."""

    def __init__(self, content: bytes, name: str, options: ReadOptions) -> None:
        try:
            content = content.decode(options.encoding).encode()
        except UnicodeError as error:
            message = f"{name} is not valid {options.encoding} text ({error}). Give its --encoding, such as"
            raise DenoiseError(f"{message} cp1252 or utf-16; in training, +data.encoding=cp1252.") from error
        dialect = detect_dialect(content, name, options.separator_character, options.decimal_mark)
        if not dialect.value_indices:
            if len(content.strip().splitlines()) < 2:
                raise NoRowsError(name)
            raise DenoiseError(
                f"{name}: found no numeric column. Save a table with one row per sample, separated by "
                "commas, semicolons, tabs or spaces, or give its --separator or --encoding."
            )
        self._grid = grid = Grid(content, dialect.separator)
        self._name, self._encoding = name, options.encoding
        start = find_first_row(grid, dialect, options.header, name)
        names = find_column_names(grid, dialect, start, options.header, name)
        layout = classify_lines(grid, dialect, start, len(names), name)
        self.lines = lines = layout.rows

        def locate(row: int) -> str:
            return f"{name}, line {grid.get_line_number(lines[row])}"

        if len(names) > max(MAX_SHORT_TABLE_COLUMNS, len(lines)):
            raise DenoiseError(
                f"{name}, line {grid.get_line_number(start)}: the table has {len(names)} columns and only "
                f"{len(lines)} rows. Save it with one row per sample."
            )
        texts = [Column(each, grid.get_column(position, lines)) for position, each in enumerate(names)]
        has_semicolons = dialect.separator == ";" and dialect.width > 1
        columns, self._marks = _parse_columns(texts, options, has_semicolons, name, locate)
        self.table = Table(columns, len(lines), locate=locate, blank=layout.empty)
        if skipped := layout.skipped_lines:
            first = grid.get_line_number(skipped[0])
            self.table.notes.append(f"Non-data lines, copied unchanged: {len(skipped):,}, from line {first}.")

    def encode(self, changes: Changes, suffix: str) -> Iterator[bytes]:
        """Yield the file in blocks. Only the cleaned cells change, unless `suffix` changes the separator."""
        grid, columns = self._grid, self.table.columns
        is_from_tsv = grid.separator == "\t" and ".tsv" in PurePath(self._name.lower()).suffixes
        separator = {".tsv": "\t", ".csv": "," if is_from_tsv else None}.get(suffix) or grid.separator
        encoder = codecs.getincrementalencoder(self._encoding)()
        block = max(1, CELLS_PER_BLOCK // len(columns))
        for span in (range(first, first + block) for first in range(0, len(grid), block)):
            rows, new = slice(*np.searchsorted(self.lines, [span.start, span.stop])), {}
            for column, values in changes.items():
                known = np.isfinite(values[rows])
                texts = cells.format_numbers(values[rows][known], self._marks[column])
                new[columns.index(column)] = self.lines[rows][known], texts
            text = bytes(grid.replace_cells(span, new))
            yield encoder.encode(_convert_separator(text, grid.separator, separator))


def encode_csv(parts: Iterable[pa.Table], suffix: str) -> Iterator[bytes]:
    """Yield `parts` as unquoted CSV under one header line, tab-separated if `suffix` is ".tsv"."""
    separator = "\t" if suffix == ".tsv" else ","
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style="none")
    for index, table in enumerate(parts):
        if index == 0:
            yield f"{separator.join(table.column_names)}\n".encode()
        pyarrow.csv.write_csv(table, buffer := io.BytesIO(), options)
        yield buffer.getvalue()


def _parse_columns(
    texts: list[Column], options: ReadOptions, has_semicolons: bool, name: str, locate: RowLocator
) -> tuple[list[Column], dict[Column, str]]:
    """Return the columns, parsed where they are numeric, and the decimal mark of each numeric one."""
    selected = find_columns(options.columns or (), texts, name, "--columns")
    samples = {column: cells.sample_cells(column.values) for column in texts}
    numeric = [column for column in texts if find_first_timestamp(column.values) is None]
    numeric = [column for column in numeric if cells.is_numeric_sample(samples[column])]
    numeric += [column for column in selected if column not in numeric]
    if options.time_format and options.time:
        time_columns = find_columns(options.time, texts, name, "--time")
        numeric = [column for column in numeric if column not in time_columns]
    detected = {column: cells.detect_decimal_mark(samples[column]) for column in numeric}
    others = set(filter(None, detected.values()))
    # Locales with a decimal comma separate columns by semicolons.
    hints_comma = has_semicolons and any("," in cell for column in numeric for cell in samples[column])
    columns, marks = list(texts), {}
    for column in numeric:
        try:
            mark = options.decimal_mark or detected[column]
            mark = mark or _infer_decimal_mark(column, samples[column], others, hints_comma, locate)
            values = cells.parse_numbers(column.values, mark, options.missing or (), column.name, locate)
        except DenoiseError:
            filled = pc.mean(pc.not_equal(column.values, "")).as_py()
            if (column in selected or is_time_name(column.name)) if selected else filled > MAX_SPARSE_FILL:
                raise
        else:
            columns[texts.index(column)] = parsed = replace(column, values=values)
            marks[parsed] = mark
    return columns, marks


def _infer_decimal_mark(
    column: Column, sample: list[str], others: set[str], hints_comma: bool, locate: RowLocator
) -> str:
    """Infer the decimal mark of an ambiguous column from the marks detected in the `others`."""
    marked = next((cell for cell in sample if "," in cell or "." in cell), None)
    hints = others | ({","} if hints_comma else set())
    if marked is None or ("." in marked and "." in others):
        return "," if hints == {","} else "."
    mark = "," if "," in marked else "."
    # In a column that also holds 998, the cell 1,002 may be an integer.
    has_hundreds = any(re.fullmatch(r"[-+−]?\d{3}", cell) for cell in sample)
    hints = hints or ({"."} if mark == "." else set())
    if len(hints) == 1 and (others or mark not in hints or not has_hundreds):
        return hints.pop()
    raise DenoiseError(
        f"{locate(pc.index(column.values, marked).as_py())}: the {'comma' if mark == ',' else 'point'} of "
        f"{marked!r} in column {column.name!r} could mark decimals or thousands. Give --decimal comma or "
        "--decimal point."
    )


def _convert_separator(content: bytes, old: str, separator: str) -> str:
    if old == separator:
        return content.decode()
    grid, text = Grid(content, old), io.StringIO(newline="")
    text.write("\ufeff" * grid.content.startswith(BYTE_ORDER_MARK))
    writer = csv.writer(text, delimiter=separator, lineterminator="\r\n" if b"\r\n" in grid.content else "\n")
    for line in (grid.get_line(index).strip(" ") for index in range(len(grid))):
        if COMMENT.match(line):
            text.write(re.sub("^sep=.", f"sep={separator}", line))
        else:
            writer.writerows(csv.reader([line.rstrip(" \r\n")], delimiter=old, skipinitialspace=True))
    return text.getvalue()
