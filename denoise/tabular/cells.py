"""Parsing and formatting of numbers in the cells of a text table."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from denoise.errors import DenoiseError
from denoise.tabular.timestamps import RowLocator, is_timestamp

NUMBER = re.compile(r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+−]?\d+)?")
MISSING = re.compile(
    r"(?i)|[-+−]?(nan|nan\(ind\)|inf|infinity|∞|1\.#[a-z]+0*|o\.?l\.?|ovf|over(flow|load|range)?)"
    r"|n/?a|<na>|null|none|-+|\?+|\*+|#[a-z/0]+[!?]?"
)
# A number with a unit, digit groups or an accounting sign must not pass through as text.
FORMATTED_NUMBER = re.compile(
    r"\(?[-+−]?(\d{1,3}([.,'\s]\d{3})+|\d+)[.,]\d+([eE][-+]?\d+)?\)?-?\s*([^\d.,]\S{0,6})?"
    r"|[-+−]?\d{1,3}(['\xa0\u202f]\d{3})+"
)
LABELLED_NUMBER = re.compile(
    r".{0,40}[:=>\[(\s][-+]?\d+\.\d+\D{0,8}"
    r"|(\D{1,20}[:=]|.*\d:\d\d\S*[\]>\s]|[\[(]) *[-+]?\d+|[-+]?[\d.]+[\])}]+"
)
HEXADECIMAL = re.compile(r"(0x)?[0-9a-fA-F]+")
# Templates of Arrow regular expressions, with the decimal mark and the thousands separator as fields.
PLAIN = r"^[-+]?(\d+([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
GROUPED = r"^[-+]?[1-9]\d{{0,2}}([{groups}' ]\d{{3}})+([{mark}]\d+)?$"
OTHER_MARK = {".": ",", ",": "."}
SAMPLE_CELL_COUNT = 100


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell.strip()) is not None


def is_missing(cell: str) -> bool:
    return MISSING.fullmatch(cell.strip()) is not None


def is_value(cell: str) -> bool:
    return is_number(cell) or is_timestamp(cell) or FORMATTED_NUMBER.fullmatch(cell) is not None


def sample_cells(cells: pa.Array) -> list[str]:
    """Return up to `SAMPLE_CELL_COUNT` non-missing cells, evenly spread over the column."""
    if not any(present := _sample_nonmissing(cells)):
        present = _sample_nonmissing(cells.filter(pc.match_substring_regex(cells, r"\d")))
    return present


def _sample_nonmissing(cells: pa.Array) -> list[str]:
    indices = np.unique(np.linspace(0, len(cells) - 1, min(len(cells), SAMPLE_CELL_COUNT)).astype(int))
    return [cell.strip() for cell in cells.take(indices).to_pylist() if not is_missing(cell)]


def is_numeric_sample(sample: Sequence[str]) -> bool:
    """Return whether sampled cells come from a numeric column, counting numbers embedded in text."""
    plain = sum(map(is_number, sample))
    if plain < 0.9 * len(sample) and all(map(HEXADECIMAL.fullmatch, sample)):
        return False
    if plain == len(sample):
        return True
    others = [cell for cell in sample if not is_number(cell) and not is_timestamp(cell)]
    formatted = sum(FORMATTED_NUMBER.fullmatch(cell.replace(" ", "\xa0")) is not None for cell in others)
    labelled = {cell for cell in others if LABELLED_NUMBER.fullmatch(cell)}
    return 2 * (plain + formatted) >= len(sample) or 4 * len(labelled) > len(sample) + 12


def detect_decimal_mark(sample: Sequence[str]) -> str | None:
    """Return the decimal mark of sampled cells, or None if all are ambiguous, such as `1,464`."""
    votes = dict.fromkeys(".,", 0)
    for cell in sample:
        marks = re.findall("[.,]", cell)
        if marks and not re.fullmatch(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}", cell):
            votes[marks[-1] if marks.count(marks[-1]) == 1 else OTHER_MARK[marks[-1]]] += 1
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def parse_numbers(
    cells: pa.Array, mark: str, missing: Sequence[str], name: str, locate: RowLocator
) -> np.ndarray:
    """Return (rows,) float64 with decimal `mark`. Missing cells and the words in `missing` become NaN."""
    if mark == ".":
        try:
            return cells.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            pass  # missing cells or other notations
    encoded = cells.dictionary_encode()
    unique_cells = encoded.dictionary
    if not pc.all(pc.string_is_ascii(unique_cells)).as_py():
        normal = (unicodedata.normalize("NFKC", cell).replace("−", "-") for cell in unique_cells.to_pylist())
        unique_cells = pa.array([cell.strip() for cell in normal])
    grouped = pc.match_substring_regex(unique_cells, GROUPED.format(mark=mark, groups=OTHER_MARK[mark]))
    if pc.any(grouped).as_py():
        bare = pc.replace_substring_regex(unique_cells, f"[{OTHER_MARK[mark]}' ]", "")
        unique_cells = pc.if_else(grouped, bare, unique_cells)
    is_plain = pc.match_substring_regex(unique_cells, PLAIN.format(mark=mark))
    indices = encoded.indices.to_numpy()
    for index in np.flatnonzero(~is_plain.to_numpy(zero_copy_only=False)):
        cell = encoded.dictionary[index].as_py()
        if not is_missing(cell) and cell not in missing:
            raise DenoiseError(
                f"{locate(int(np.argmax(indices == index)))}: {cell!r} in column {name!r} is not a plain "
                f"number like -1234{mark}5. Correct the cell, name it with --missing if it marks a missing "
                "value, or leave the column out with --columns."
            )
    values = pc.replace_substring(pc.if_else(is_plain, unique_cells, "nan"), ",", ".").cast(pa.float64())
    return values.to_numpy()[indices]


def format_numbers(values: np.ndarray, mark: str) -> pa.Array:
    """Return the shortest strings that parse to exactly `values`, with decimal `mark`."""
    texts = pa.array(values).cast(pa.string())
    return texts if mark == "." else pc.replace_substring(texts, ".", mark)
