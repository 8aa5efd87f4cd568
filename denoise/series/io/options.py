"""The options that control reading, which override detection, and the resolution of their columns."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

from denoise.errors import DenoiseError
from denoise.series.io.table import Column
from denoise.tabular.names import SECONDS_PER_UNIT, strip_unit

SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}
SEPARATOR = re.compile(r'[^0-9A-Za-z"\r\n.+\-\x80-\U0010ffff]')
DECIMAL_NAMES = {"point": ".", "comma": ",", ".": ".", ",": ","}

Names = str | int | Sequence[str | int]  # column names, 1-based numbers (str) or indices (int)
MAX_LISTED = 40  # columns in a message


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """See `denoise.clean`. None selects detection, and an empty tuple means "none"."""

    columns: tuple[str | int, ...] | None = None
    time: tuple[str | int, ...] | None = None
    by: tuple[str | int, ...] | None = None
    missing: tuple[str, ...] | None = None
    rate: float | None = None
    time_unit: str | None = None
    time_format: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: int | None = None
    encoding: str = "utf-8"
    needs_seconds: bool = True  # whether another option is in seconds or Hz

    def __post_init__(self) -> None:
        if self.time_unit is not None and self.time_unit not in SECONDS_PER_UNIT:
            raise DenoiseError(f"--time-unit is {self.time_unit!r}. Give one of ns, us, ms, s, min, h and d.")
        if self.separator is not None and not SEPARATOR.fullmatch(self.separator_character or ""):
            raise DenoiseError(
                f"--separator is {self.separator!r}. Give comma, semicolon, tab, space or one character."
            )
        if self.decimal is not None and self.decimal not in DECIMAL_NAMES:
            raise DenoiseError(f"--decimal is {self.decimal!r}. Give point or comma.")
        try:
            "0".encode(self.encoding)
        except (LookupError, UnicodeError) as error:
            raise DenoiseError(f"Unknown encoding {self.encoding!r}. Use a name like cp1252.") from error
        if self.header is not None and self.header < 0:
            raise DenoiseError(f"--header is {self.header}. Give a 1-based line number, or 0 for no header.")

    @property
    def separator_character(self) -> str | None:
        return self.separator and SEPARATOR_NAMES.get(self.separator, self.separator)

    @property
    def decimal_mark(self) -> str | None:
        return self.decimal and DECIMAL_NAMES[self.decimal]


def normalize_list(given: Any) -> tuple[Any, ...] | None:
    """Return one item or several as a tuple, which is empty for the word "none"."""
    if given is None:
        return None
    items = (given,) if isinstance(given, str) or not hasattr(given, "__iter__") else tuple(given)
    return () if items == ("none",) else items


def deduplicate_names(names: Sequence[str]) -> list[str]:
    """Number repeated names: `a, a, a` gives `a, a #2, a #3`."""
    result: list[str] = []
    for name in names:
        candidates = chain([name], (f"{name} #{number}" for number in count(2)))
        result.append(next(each for each in candidates if each not in result))
    return result


def find_columns(
    requested: Sequence[str | int], columns: Sequence[Column], source: str, option: str
) -> list[Column]:
    """Return the `columns` that `option` requests by name, by 1-based number (str) or by index (int)."""
    found = []
    for item in requested:
        matches = _match_item(item, columns)
        if len(matches) == 1:
            found += matches
        elif parts := [column for column in columns if item in column.aliases]:
            found += parts
        else:
            listing = [f"{index} {each.name!r}" for index, each in enumerate(columns, 1)][:MAX_LISTED]
            raise DenoiseError(
                f"{source} has {'several columns' if matches else 'no column'} named {item!r}. "
                f"Give {option} a name or a number from: {', '.join(listing)}."
            )
    return list(dict.fromkeys(found))


def _match_item(item: str | int, columns: Sequence[Column]) -> list[Column]:
    if not isinstance(item, str):
        return [column for index, column in enumerate(columns) if index == operator.index(item)]
    item = item.strip()
    return (
        [column for column in columns if column.name == item]
        or [column for column in columns if column.name.casefold() == item.casefold()]
        or [column for column in columns if strip_unit(column.name).casefold() == item.casefold()]
        or [column for number, column in enumerate(columns, 1) if str(number) == item]
    )
