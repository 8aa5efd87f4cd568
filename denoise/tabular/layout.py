"""Classification of the lines of a text table into data rows and other lines."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from denoise.errors import DenoiseError
from denoise.tabular.cells import is_missing, is_number, is_value
from denoise.tabular.dialect import COMMENT, Dialect, is_blank_or_comment
from denoise.tabular.grid import Grid
from denoise.tabular.header import is_units_row
from denoise.tabular.names import is_time_name

MIN_DATA_RUN_ROWS = 8  # a shorter run of numeric lines may be metadata in the preamble
MAX_PREAMBLE_LINES = 20_000


@dataclass(frozen=True)
class Layout:
    """Line indices of a `Grid`."""

    rows: np.ndarray
    empty: np.ndarray  # (rows,) bool: blank rows, which are missing samples unless there are times
    skipped_lines: list[int]  # repeated headers, log messages and a truncated last line


def find_first_row(grid: Grid, dialect: Dialect, header: int | None, source: str) -> int:
    """Return the index of the first data line. `header` is the 1-based header line, if specified."""
    lines = range(min(header or 0, len(grid)), min(len(grid), MAX_PREAMBLE_LINES))
    seen: list[tuple[int, list[str]]] = []
    run = longest = start = 0
    for line in lines:
        if not is_blank_or_comment(grid.get_line(line)):
            seen.append((line, grid.get_cells(line)))
            run = run + 1 if _is_valid_row(seen[-1][1], dialect) else 0
            if run >= max(longest, 1):
                longest, start = run, len(seen) - run
            if run == MIN_DATA_RUN_ROWS:
                break
    if longest == 0:
        raise DenoiseError(
            f"{source}, line {grid.get_line_number(len(grid) - 1)}: found no numeric row. Save a table "
            "with one row per sample, or give its --separator."
        )
    # A malformed early row counts as data, so that it is reported and hides no rows above it.
    while start and _is_malformed_row(seen[start - 1][1], dialect):
        start -= 1
    # pandas names unnamed columns 0, 1, 2.
    filled = list(filter(None, seen[0][1]))
    is_numbered = filled == list(map(str, range(len(filled)))) and "." in "".join(seen[:2][-1][1])
    return seen[1 if start == 0 and header is None and is_numbered else start][0]


def _get_value_cells(cells: list[str], dialect: Dialect) -> list[str]:
    return [cells[position] for position in dialect.value_indices if position < len(cells)]


def _is_valid_row(cells: list[str], dialect: Dialect) -> bool:
    values = _get_value_cells(cells, dialect)
    is_filled = len(cells) >= dialect.min_cell_count and not is_units_row(cells)
    return is_filled and all(is_value(cell) or is_missing(cell) for cell in values)


def _is_malformed_row(cells: list[str], dialect: Dialect) -> bool:
    if not dialect.min_cell_count <= len(cells) <= dialect.width:
        return False
    first, *others = _get_value_cells(cells, dialect)
    measured = any(is_number(cell) and not cell.isdigit() for cell in others)
    if len(others) > 1 and not any(map(is_value, others)):
        return False  # a header with a timestamp prefix
    return is_value(first) or (measured and not is_time_name(first) and dialect.width > 2)


def classify_lines(grid: Grid, dialect: Dialect, start: int, width: int, source: str) -> Layout:
    """Classify the lines from index `start` on. A row has at most `width` non-empty cells."""
    lines = np.arange(start, len(grid))
    counts, firsts = grid.counts[start:], grid.get_column(0, lines)
    labels = _find_preamble_labels(grid, dialect, start)
    # Only the lines that fail these vectorized checks are examined in Python.
    keys = [grid.get_column(position, lines) for position in dialect.value_indices[:2]]
    usual = pc.match_substring_regex(keys[-1], r"^[-+.]?\d")
    is_comment = pc.match_substring_regex(firsts, "^[#%/`]")
    unusual = pc.or_(pc.is_in(firsts, pa.array(labels, pa.string())), is_comment)
    is_suspect = pc.or_(pc.invert(usual), unusual).to_numpy(zero_copy_only=False)
    is_suspect = is_suspect | (counts < dialect.min_cell_count) | (counts > width)
    last = next(line for line in range(len(grid))[::-1] if not is_blank_or_comment(grid.get_line(line)))
    is_suspect[last - start] = True

    is_row, empty, skipped_lines = np.ones(len(lines), bool), np.zeros(len(lines), bool), []
    for line in lines[is_suspect].tolist():
        text, cells = grid.get_line(line), grid.get_cells(line)
        if not any(cells):
            # In a single column, a blank line is how a spreadsheet saves a missing cell.
            is_row[line - start] = empty[line - start] = line < last and len(cells) >= dialect.min_cell_count
        elif COMMENT.match(text):
            is_row[line - start] = False
        elif (
            cells[0] in labels
            or _is_text_line(cells, dialect)
            or (line == last and _is_footer(grid, line, dialect))
        ):
            is_row[line - start] = False
            skipped_lines.append(line)
        elif len(cells) < dialect.min_cell_count or any(cells[width:]):
            hint = "Check its quotation marks" if text.count('"') % 2 else "Correct it"
            raise DenoiseError(
                f"{source}, line {grid.get_line_number(line)}: the row has {len(cells)} cells, expected "
                f"{dialect.width}. {hint}, or start it with # if it is not data."
            )
    return Layout(lines[is_row], empty[is_row], skipped_lines)


def _find_preamble_labels(grid: Grid, dialect: Dialect, start: int) -> list[str]:
    """Return the first cells of the preamble's lines, which a logger repeats when it restarts."""
    firsts = {grid.get_cells(line)[0] for line in range(start)}
    if dialect.value_indices[0] > 0:
        firsts -= {grid.get_cells(line)[0] for line in range(start, len(grid))[:MIN_DATA_RUN_ROWS]}
    return [first for first in firsts if not is_value(first) and not is_missing(first)]


def _is_text_line(cells: list[str], dialect: Dialect) -> bool:
    """Detect a message or a header. A word in a single-column table is treated as a malformed value."""
    values = _get_value_cells(cells, dialect)
    if len(cells) < dialect.min_cell_count:
        return not any(map(is_number, cells))
    return len(values) > 1 and not any(map(is_value, values)) and not all(map(is_missing, values))


def _is_footer(grid: Grid, line: int, dialect: Dialect) -> bool:
    """Return whether the last line is truncated or is a totals row."""
    cells = grid.get_cells(line)
    has_label = cells[0][:1].isalpha() and not is_value(cells[0])
    is_total = dialect.value_indices[0] == 0 and dialect.width > 1 and has_label
    is_open = line == len(grid) - 1 and not grid.content.endswith((b"\n", b"\r"))
    ends_early = is_open and len(cells) <= dialect.width and not _is_valid_row(cells, dialect)
    return len(cells) < dialect.min_cell_count or ends_early or (is_total and not is_missing(cells[0]))
