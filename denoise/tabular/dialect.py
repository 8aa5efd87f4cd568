"""Detection of the separator and the row structure of delimited text."""

import re
from collections import Counter
from dataclasses import dataclass

from denoise.errors import DenoiseError
from denoise.tabular.cells import is_missing, is_number, is_value
from denoise.tabular.grid import Grid

SEPARATORS = ("\t", ";", "|", ",", " ")  # in order of precedence for equal scores
SAMPLE_BYTES = 1 << 16
SAMPLE_LINES = 60
COMMENT = re.compile(r'\s*"?(#(?![A-Z/0]+[!?]|N/A)|%|//|```|sep=)')


@dataclass(frozen=True)
class Dialect:
    """The separator (" " for any whitespace) and the structure that the data rows share."""

    separator: str
    width: int  # cells per row
    value_indices: list[int]  # of the columns that hold numbers or timestamps

    @property
    def min_cell_count(self) -> int:
        """The cells that a row must have. Writers often omit trailing empty text cells."""
        return self.value_indices[-1] + 1


def detect_dialect(
    content: bytes, source: str, separator: str | None = None, mark: str | None = None
) -> Dialect:
    """Detect the dialect of UTF-8 `content`, a whole file or its first lines, named `source` in messages.

    `separator` and the decimal `mark` override detection. `value_indices` is empty if there is no table.
    """
    if len(content) > 4 * SAMPLE_BYTES:
        middle = len(content) // 2
        lines = content[middle : middle + max(SAMPLE_BYTES, len(content) // 200)].splitlines(keepends=True)
        # The header distinguishes two integer columns from one column with a decimal comma.
        first = content[:SAMPLE_BYTES].splitlines(keepends=True)[:-1][:SAMPLE_LINES]
        content = b"".join(first + lines[1:-1][: 2 * SAMPLE_LINES]) or content
    dialects = {}
    for each in [separator] if separator else SEPARATORS:
        if each in (separator, ",") or each.encode() in content:
            dialects[each] = _score_dialect(Grid(content, each))
    if separator is None:
        separator = _select_separator(dialects, content, mark, source)
    return (dialects.get(separator) or _score_dialect(Grid(content, separator)))[0]


def is_blank_or_comment(line: str) -> bool:
    return not line.strip(' \t\r\n,;|"') or COMMENT.match(line) is not None


def _score_dialect(grid: Grid) -> tuple[Dialect, int]:
    """Return the dialect of the last rows, and the number of columns that hold one value per cell."""
    rows = []
    for line in reversed(range(len(grid))):
        if not is_blank_or_comment(grid.get_line(line)):
            rows.append(grid.get_cells(line))
        if len(rows) == 2 * SAMPLE_LINES:
            break
    rows = rows[: (len(rows) + 1) // 2]
    if not rows:
        return Dialect(grid.separator, 0, []), 0
    width = Counter(map(len, rows)).most_common(1)[0][0]
    columns = zip(*(row for row in rows if len(row) == width), strict=True)
    present = [[cell for cell in cells if not is_missing(cell)] for cells in columns]
    values = [index for index, cells in enumerate(present) if 2 * sum(map(is_value, cells)) >= len(cells) > 0]
    # A cell such as `2024-01-31 12:00:00,1.5,2.5` indicates the wrong separator.
    score = sum(not re.search(r"[;\t|]|,.*,.*[^\d,]|,$|\.\d*,\d*\.", present[index][0]) for index in values)
    return Dialect(grid.separator, width, values), score


def _select_separator(
    dialects: dict[str, tuple[Dialect, int]], content: bytes, mark: str | None, source: str
) -> str:
    lines = [line for line in content.decode("utf-8-sig").splitlines() if not is_blank_or_comment(line)]
    later = lines[len(lines) // 2 :]
    if later and all(re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", line.strip()) for line in later):
        return _resolve_comma(lines, source) if mark is None else ";" if mark == "," else ","
    scores: dict[str, tuple[int, bool]] = {}
    for separator, (dialect, count) in dialects.items():
        # Spaces also occur within text and timestamps, so they are the last resort.
        if dialect.width > 1 and count and (separator != " " or count == dialect.width or not scores):
            scores[separator] = count, count == dialect.width
    if "\t" in scores and scores["\t"][0] == scores.get(" ", (0,))[0]:
        return "\t"  # unlike spaces, tabs keep an empty column
    return max(scores, key=scores.__getitem__, default=";" if later and "," in later[-1] else ",")


def _resolve_comma(lines: list[str], source: str) -> str:
    """Return the separator of rows like `9,81`: two integers, or one number with a decimal comma."""
    pairs = [line.strip().split(",") for line in lines if is_number(line) and "," in line]
    headers = [line for line in lines[: len(lines) // 2] if not re.match(r"\s*[-+]?\d", line)]
    if headers:
        return "," if Grid(headers[-1].encode(), ",").counts[0] > 1 else ";"
    if any(integer_part == "-0" or re.match(r"0\d|.*[eE]", rest) for integer_part, rest in pairs):
        return ";"
    firsts = [int(integer_part) for integer_part, _ in pairs]
    if firsts == sorted(set(firsts)):
        return ","
    raise DenoiseError(
        f"{source}: {lines[0].strip()!r} could be two columns, or one with a decimal comma. "
        "Give --separator comma or --decimal comma."
    )
