"""The interface between format readers and `assembly`: columns as stored, with nothing inferred."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from denoise.tabular.timestamps import RowLocator

Role = Literal["unknown", "sampled", "label"]  # the format's declaration: none, sensor samples, or metadata


@dataclass(frozen=True, eq=False)
class Column:
    """One value per row. Columns compare by identity, so names may repeat."""

    name: str
    values: np.ndarray | pa.Array  # (rows,): real with NaN where missing, datetime64, timedelta64, or text
    role: Role = "unknown"
    aliases: tuple[str, ...] = ()  # other names that options may use, such as that of the parent array
    group_path: str = ""  # the prefix of `name` that does not describe the column
    step: float = 0.0  # the quantization step of the output; 0 for floating point
    is_bounded: bool = False  # whether the format declares a valid range

    @property
    def base_name(self) -> str:
        return self.name.removeprefix(self.group_path)

    @property
    def is_numeric(self) -> bool:
        return isinstance(self.values, np.ndarray) and self.values.dtype.kind in "fiu"

    @property
    def is_text(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    def to_float64(self) -> np.ndarray:
        """Return the values with NaN for infinities. The result may be a view: do not modify it."""
        values = np.ascontiguousarray(self.values, dtype=np.float64)
        infinite = np.isinf(values)
        return np.where(infinite, np.nan, values) if infinite.any() else values

    def quantize(self, new: np.ndarray) -> np.ndarray:
        """Return the (rows,) float64 values that the output will hold for `new`. NaN stays NaN."""
        if (self.step or self.is_bounded) and len(recorded := self.values[~np.isnan(new)]):
            # Values outside the recorded range could overflow, be invalid or equal the fill value.
            low, high = float(recorded.min()), float(recorded.max())
            new = np.clip(low + self.step * np.rint((new - low) / self.step) if self.step else new, low, high)
        dtype = np.float64 if self.step else get_float_type(self.values.dtype)
        return new.astype(dtype, copy=False).astype(np.float64, copy=False)


Changes = Mapping[Column, np.ndarray]  # quantized (rows,) float64 values; NaN keeps the stored value


@dataclass
class Table:
    """Columns of equal length with aligned rows."""

    columns: list[Column]
    row_count: int
    part: str = ""  # distinguishes the tables of one input
    times: np.ndarray | None = None  # (rows,) seconds, if the format defines them
    rate: float | None = None  # in Hz, from a header or an attribute; a time column takes precedence
    blank: np.ndarray | None = None  # (rows,) bool: empty rows, which are dropped if there is a time column
    locate: RowLocator | None = None  # by default, messages give the row index
    notes: list[str] = field(default_factory=list)
    full_scale: float | None = None  # of an audio format, in the columns' units


@dataclass
class Contents:
    """A file's tables, and a function from changes and the output's suffix to the output's bytes."""

    tables: list[Table]
    encode: Callable[[Changes, str], Iterable[bytes]]


@dataclass
class ObjectContents:
    """An object's tables, and a function from changes to a modified copy of the object."""

    tables: list[Table]
    rebuild: Callable[[Changes], Any]


def apply_changes(column: Column, changes: Changes) -> np.ndarray:
    """Return a numeric column's (rows,) float64 values after `changes`."""
    new = changes[column]
    return np.where(np.isnan(new), column.values, new) if np.isnan(new.min()) else new


def get_float_type(stored: np.dtype) -> np.dtype:
    """Return the dtype of cleaned values if it may change: floats keep theirs, integers become float64."""
    return stored if stored.kind == "f" else np.dtype(np.float64)


def overwrite_values(stored: np.ndarray, new: np.ndarray) -> None:
    """Copy `new` into `stored` in place, except where it is NaN."""
    np.copyto(stored, new if stored.dtype.kind == "f" else np.rint(new), "unsafe", where=~np.isnan(new))
