"""Parsing of dates and times of day that are stored as text or as digits."""

import re
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from denoise.errors import DenoiseError
from denoise.tabular.names import DAY_SECONDS

RowLocator = Callable[[int], str]  # formats a row index for messages, such as "walk.csv, line 12"

DATE = re.compile(
    r"\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(\d{4}|\d\d[ T]\d\d?:)|\d\d?/\d\d?/\d\d$"
    r"|\d\d?[ -][A-Za-z]{3,9}[ -]\d{4}|([A-Z][a-z]{2},? )?[A-Z][a-z]{2,8} \d\d?,? \d{4}|\d{8}[T ]\d\d"
    r"|[A-Z][a-z]{2} [A-Z][a-z]{2} +\d\d? \d\d:"
)
TIME_OF_DAY = re.compile(r"\d+:\d\d(:\d\d(:\d{3,9})?)?([.,]\d+)?( ?[AP]M)?")
# Rewrites of notations that pandas does not parse.
NORMALIZATIONS = {
    r"(:\d\d),(\d+)": r"\1.\2",
    r"(\d:\d\d:\d\d):(\d{3,9})": r"\1.\2",
    # A time zone name is a constant offset.
    r"\s*(\[.*\]|\(.*\)| [A-Z]{3,5}| [A-Z]\w+/[\w/]+)$": "",
    r" ?(GMT|UTC)([-+]\d)": r"\2",
}


def is_timestamp(cell: str) -> bool:
    """Return whether `cell` starts with a date or is a time of day."""
    return bool(DATE.match(cell.strip()) or TIME_OF_DAY.fullmatch(cell.strip()))


def find_first_timestamp(cells: pa.Array) -> str | None:
    """Return the first timestamp, or None unless most of the first 20 cells are timestamps."""
    head = [cell for cell in cells[:20].to_pylist() if cell]
    texts = list(filter(is_timestamp, head))
    return texts[0].strip() if 2 * len(texts) > len(head) else None


def parse_timestamps(cells: pa.Array, pattern: str | None, locate: RowLocator) -> np.ndarray:
    """Return (rows,) seconds since the earliest date or the first midnight, NaN where unparsable.

    `pattern` is a `strptime` format. If None, it is inferred, and an ambiguous day order is an error.
    """
    cells = pc.utf8_trim_whitespace(cells)
    if pattern:
        try:
            return _parse_seconds(cells.to_pandas(), pattern)
        except (ValueError, re.error) as error:
            raise DenoiseError(f"--time-format {pattern!r} cannot be used: {error}.") from error
    first = find_first_timestamp(cells) or ""
    for notation, replacement in NORMALIZATIONS.items():
        if pc.any(pc.match_substring_regex(cells[:1000], notation)).as_py():
            cells = pc.replace_substring_regex(cells, notation, replacement)
            first = re.sub(notation, replacement, first)
    texts = cells.to_pandas()
    if TIME_OF_DAY.fullmatch(first):
        return _parse_times_of_day(texts, first)

    candidates = [_parse_seconds(texts, pattern) for pattern in _infer_formats(first)]
    failures = min(np.isnan(times).sum() for times in candidates)
    times, *others = (times for times in candidates if np.isnan(times).sum() == failures)
    if others and not failures and not np.array_equal(times, others[0]):
        row = int(np.argmax(np.diff(times) != np.diff(others[0]))) + 1
        raise DenoiseError(
            f"{locate(row)}: {texts[row]!r} could have the day or the month first. Give --time-format "
            f"{' or '.join(map(repr, _infer_formats(first)))}."
        )
    return times


def parse_compact_dates(numbers: np.ndarray) -> np.ndarray | None:
    """Return seconds since the earliest of (rows,) dates such as 202401311200, or None for other numbers."""
    first = f"{numbers[0]:.0f}"
    pattern = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}.get(len(first))
    if not pattern or not re.match(r"(19[5-9]|20[0-4])\d[01]\d[0-3]", first) or np.any(numbers % 1 != 0):
        return None
    times = _parse_seconds(pd.Series(numbers.astype(np.int64)).astype(str), pattern)
    return None if np.isnan(times).any() else times


def _parse_seconds(texts: pd.Series, pattern: str) -> np.ndarray:
    dates = pd.to_datetime(texts, format=pattern, utc=True, errors="coerce")
    return np.array((dates - dates.min()).dt.total_seconds())


def _parse_times_of_day(texts: pd.Series, first: str) -> np.ndarray:
    period = DAY_SECONDS
    if first.endswith("M"):
        dates = pd.to_datetime(texts, format="mixed", errors="coerce")
        times = np.array((dates - dates.dt.normalize()).dt.total_seconds())
    else:
        if first.count(":") == 1 and "." in first:
            texts, period = "0:" + texts, 3600.0
        elif first.count(":") == 1:
            texts = texts + ":00"
        times = np.array(pd.to_timedelta(texts, errors="coerce").dt.total_seconds())
    known = np.isfinite(times)
    times[known] = np.unwrap(times[known], period=period)
    return times


def _infer_formats(text: str) -> list[str]:
    if re.match(r"\d{4}", text) and not text.endswith("M"):
        return ["ISO8601"]
    text = re.sub(r"\d+(:.*)[AP]M", r"11\1AM", text)  # pandas infers %I only from an AM time
    short_year = re.match(r"(\d\d?\D\d\d?\D)(\d\d\b.*)", text)  # and a year only from four digits
    text = f"{short_year[1]}20{short_year[2]}" if short_year else text
    orders = (False,) if re.match(r"\d{4}", text) else (True, "." in text[:6])
    with warnings.catch_warnings(action="ignore"):  # pandas warns when only one order fits
        guesses = set(filter(None, (guess_datetime_format(text, dayfirst=order) for order in orders)))
    return sorted(guess.replace("%Y", "%y") if short_year else guess for guess in guesses) or ["ISO8601"]
