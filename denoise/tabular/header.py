"""Extraction of column names and units from the lines above a text table's data."""

import re

from denoise.errors import DenoiseError
from denoise.tabular.cells import is_number, is_value
from denoise.tabular.dialect import COMMENT, Dialect
from denoise.tabular.grid import Grid
from denoise.tabular.names import is_time_name
from denoise.tabular.timestamps import is_timestamp

UNIT = re.compile(
    r"[\[(].*[\])]|-?|%|[numµkMh]?(s|sec|g|V|A|Hz|Pa|T|N|m|K|W|Gal|rad|deg ?[CF]?|°[CF]?)([/·*].*)?"
    r"|(?i:(milli|micro|nano)?(volt|second|ampere|amp|watt|degree|count|metre|meter|newton)s?|celsius)"
)


def is_units_row(cells: list[str]) -> bool:
    return any(cells) and all(map(UNIT.fullmatch, cells))


def find_column_names(grid: Grid, dialect: Dialect, start: int, header: int | None, source: str) -> list[str]:
    """Return each column's name, with its unit if there is a units row.

    `start` indexes the first data line. `header` is the 1-based header line, 0 for none, or None to detect.
    """
    preamble = {line: _split_header(grid, line, dialect) for line in range(start)}
    line = _find_header(grid, preamble, dialect, source) if header is None else header - 1
    names = ["" if is_timestamp(name) else name for name in preamble.get(line, [])]
    below = (cells for other, cells in preamble.items() if names and other > line)
    units = next((row for row in below if 2 * _count_units(row, dialect) >= len(dialect.value_indices)), [])
    for position, unit in enumerate(units[: len(names)]):
        if names[position] and unit.strip("-") and UNIT.fullmatch(unit):
            names[position] += f" ({unit[1:-1] if unit[0] in '[(' else unit})"
    names += [""] * (dialect.width - len(names))
    return [name or f"column {position + 1}" for position, name in enumerate(names)]


def _split_header(grid: Grid, line: int, dialect: Dialect) -> list[str]:
    text = grid.get_line(line)
    comment = COMMENT.match(text)
    text = text[comment.end() :] if comment else text
    cells = Grid(text.encode(), dialect.separator).get_cells(0) if comment else grid.get_cells(line)
    if dialect.separator == " ":
        # Spaces may also be part of a name.
        splits = (cells, re.split(r"\s+(?![\s(\[])", text.strip()), re.split(r"\s\s+", text.strip()))
        widths = (dialect.min_cell_count, dialect.width)
        return next((names for names in splits if len(list(filter(None, names))) in widths), [])
    return cells if not comment or len(cells) == dialect.width else []


def _count_units(cells: list[str], dialect: Dialect) -> int:
    return sum(bool(cells[i] and UNIT.fullmatch(cells[i])) for i in dialect.value_indices if i < len(cells))


def _find_header(grid: Grid, preamble: dict[int, list[str]], dialect: Dialect, source: str) -> int:
    """Return the index of the full-width non-data line with the most distinct names, or -1."""

    def rank_line(line: int) -> tuple[int, ...]:
        cells = preamble[line]
        naming = {cells[index] for index in dialect.value_indices if not is_number(cells[index] or "0")}
        is_comment = COMMENT.match(grid.get_line(line)) is not None
        ranks = not is_units_row(cells), not is_comment, is_time_name(cells[0])
        return *ranks, len(naming), -_count_units(cells, dialect), line

    def has_data(cells: list[str]) -> bool:
        value_cells = [cells[position] for position in dialect.value_indices if position]
        if is_time_name(cells[0]) and not any(map(is_timestamp, value_cells)):
            return False  # channels may be named by their depth or wavelength
        return any(is_value(cell) and not cell.isdigit() for cell in value_cells)

    spanning = [line for line, row in preamble.items() if len(row) >= dialect.min_cell_count and any(row)]
    if headers := [line for line in spanning if not has_data(preamble[line])]:
        return max(headers, key=rank_line)
    # With decimal commas in a comma-separated file, each number splits in two, and the header is too short.
    short = [line for line, cells in preamble.items() if len(cells) > 1 and all(cells)]
    names = preamble[short[-1]] if short else []
    is_setting = len(names) == 2 and len(short) > 1 and not is_time_name(names[0])
    if names and not is_setting and not any(re.match(r"\W*\d", cell) for cell in names):
        raise DenoiseError(
            f"{source}, line {grid.get_line_number(short[-1])}: the header names {len(names)} columns, but "
            f"the rows have {dialect.width}. With decimal commas, separate the columns by semicolons. "
            "If the line is not a header, give --header 0."
        )
    return -1
