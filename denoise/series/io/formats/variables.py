"""Grouping of named arrays (NetCDF, HDF5, MAT, npz, xarray) into tables."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa

from denoise.errors import DenoiseError
from denoise.series.io.options import ReadOptions
from denoise.series.io.table import Changes, Column, Role, Table, get_float_type, overwrite_values
from denoise.tabular.names import SECONDS_PER_UNIT, is_time_name, parse_time_unit, split_words

RATE_NAME = re.compile(r"(fs|sr|srate|sfreq|samp(le|ling)?(rate|freq|frequency))(hz)?")
AMBIGUOUS_RATE_NAMES = {"rate", "ratehz"}  # may also be a shaft speed or a flow rate
INTERVAL_NAMES = {"dt", "deltat", "xspacing", "sampleinterval", "samplinginterval", "sampleperiod"}
MAX_CHANNELS = 256  # per array; a wider one is an image or a grid, unless --columns selects it
MIN_SERIES_ROWS = 16  # shorter arrays beside a series are parameters


@dataclass(eq=False)
class Variable:
    """An array and its metadata."""

    path: str  # with a slash after each enclosing group or struct
    data: Any  # has `shape` and `dtype`; `data[...]` gives the array, masked where values are missing
    attributes: Mapping[str, Any] = field(default_factory=dict)
    inherited: Sequence[Mapping[str, Any]] = ()  # attributes of the enclosing groups, innermost first
    dimensions: tuple[str, ...] | None = None
    is_coordinate: bool = False

    @property
    def unit(self) -> str:
        unit = self.attributes.get("units", self.attributes.get("unit"))
        return decode_text(unit) if isinstance(unit, str | bytes) else ""

    @property
    def name(self) -> str:
        return f"{self.path} ({self.unit})" if self.unit else self.path

    @property
    def is_vector(self) -> bool:
        return math.prod(self.data.shape) == max(self.data.shape, default=0) > 1

    @property
    def is_time(self) -> bool:
        base_name = PurePosixPath(self.path).name
        stem = set(split_words(base_name)) - set(SECONDS_PER_UNIT)
        # T is a temperature, and so is t if the format has coordinates and t is not one.
        is_t = stem == {"t"} and "t" in base_name and (self.dimensions is None or self.is_coordinate)
        is_named = is_time_name(self.name[self.path.rfind("/") + 1 :]) or stem in ({"times"}, {"timestamps"})
        return self.is_vector and (is_t or is_named or self.data.dtype.kind == "M")

    @property
    def may_be_measured(self) -> bool:
        is_flag = bool({"flag_values", "flag_masks", "flag_meanings"} & set(self.attributes))
        is_real = self.data.dtype.kind in "fiu" or self.data.dtype.names is not None
        return is_real and not self.is_coordinate and not is_flag

    @property
    def packing(self) -> tuple[float, float]:
        """The `scale_factor` and `add_offset` of the CF conventions."""
        scale, offset = (_to_number(self.attributes.get(key)) for key in ("scale_factor", "add_offset"))
        return scale or 1.0, offset or 0.0

    def is_among(self, names: Sequence[str]) -> bool:
        return bool({self.path, self.name, PurePosixPath(self.path).name} & set(names))


@dataclass(eq=False)
class _Group:
    """Variables with aligned rows."""

    row_count: int
    time: Variable | None
    rates: tuple[tuple[str, float, bool], ...]  # see `_find_rates`
    axes: dict[Variable, int] = field(default_factory=dict)  # the time axis of each variable

    @property
    def measured(self) -> list[Variable]:
        return [each for each in self.axes if each.may_be_measured and not each.is_time]

    @property
    def has_times(self) -> bool:
        fields = (name for each in self.axes for name in each.data.dtype.names or ())
        return self.time is not None or any(map(is_time_name, fields))


class Variables:
    """The `tables` among some variables. With `keep_types`, cleaned integers are rounded, not widened."""

    def __init__(
        self, variables: Sequence[Variable], name: str, options: ReadOptions, keep_types: bool = False
    ) -> None:
        self._keep_types = keep_types
        self._locations: dict[Column, tuple[Variable, str | None, int, int]] = {}
        self._stored: dict[Variable, np.ndarray] = {}
        self.tables = [self._build_table(group, name, options) for group in _find_groups(variables, options)]
        if not self.tables:
            listing = ", ".join(f"{each.path} {each.data.shape}" for each in variables[:20]) or "nothing"
            raise NoSeriesError(
                f"{name} holds no series of real numbers with up to {MAX_CHANNELS} channels. It holds "
                f"{listing}. Save the series as a separate array, or select one with --columns."
            )

    def build_arrays(self, changes: Changes) -> dict[Variable, np.ndarray]:
        """Return the new raw array of each variable that `changes` affects."""
        arrays: dict[Variable, np.ndarray] = {}
        for column in filter(changes.__contains__, self._locations):
            variable, member, axis, index = self._locations[column]
            if variable not in arrays:
                dtype = self._stored[variable].dtype
                is_fixed = self._keep_types or member is not None
                arrays[variable] = self._stored[variable].astype(dtype if is_fixed else get_float_type(dtype))
            array = np.moveaxis(arrays[variable] if member is None else arrays[variable][member], axis, 0)
            scale, offset = variable.packing
            new = changes[column] if (scale, offset) == (1, 0) else (changes[column] - offset) / scale
            channel: Any = (slice(None), *np.unravel_index(index, array.shape[1:] or 1))
            overwrite_values(array[channel[: array.ndim]], new)
        return arrays

    def _build_table(self, group: _Group, name: str, options: ReadOptions) -> Table:
        columns = [column for member in group.axes.items() for column in self._read_columns(*member)]
        table = Table(columns, group.row_count, group.measured[0].path)
        rates = [rate for _, rate, is_explicit in group.rates if is_explicit]
        if rates and np.allclose(rates, rates[0], rtol=1e-3, atol=0):
            table.rate = rates[0]
        elif group.rates and not options.rate and not group.has_times:
            listing = ", ".join(f"{key} gives {rate:g} Hz" for key, rate, _ in group.rates)
            table.notes.append(f"The sample rate is ambiguous ({listing}). Give it with --rate.")
            if options.needs_seconds:
                raise DenoiseError(f"{name}: {table.notes[0]}")
        return table

    def _read_columns(self, variable: Variable, axis: int) -> Iterator[Column]:
        stored = np.asanyarray(variable.data[...])
        self._stored[variable] = np.ma.getdata(stored)
        role: Role = "unknown" if variable.may_be_measured else "label"
        path, has_range = variable.path, any(str(key).startswith("valid_") for key in variable.attributes)
        for member in stored.dtype.names or [None]:
            array = np.moveaxis(stored if member is None else stored[member], axis, 0)
            channels = array.reshape(len(array), -1).T
            stem = variable.name if member is None else f"{path}/{member}"
            aliases = (path, PurePosixPath(path).name, *filter(None, [member]))
            prefix = f"{path}/" if member else path[: path.rfind("/") + 1]
            is_rounded = array.dtype.kind in "iu" and (self._keep_types or member is not None)
            step = abs(variable.packing[0]) * is_rounded
            for index, values in enumerate(channels):
                name = stem if len(channels) == 1 else stem.replace(path, f"{path} {index + 1}", 1)
                column = Column(name, decode_values(values, variable), role, aliases, prefix, step, has_range)
                self._locations[column] = variable, member, axis, index
                yield column


class NoSeriesError(DenoiseError):
    """None of the variables is a time series."""


def decode_text(value: object) -> str:
    """Return a name or a cell of a binary format as text, with undecodable bytes escaped."""
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def decode_values(values: np.ndarray, variable: Variable) -> np.ndarray | pa.Array:
    """Convert a (rows,) slice of `variable` to `Column.values`, applying its mask, fill value and packing."""
    is_missing, values = np.ma.getmask(values), np.ma.getdata(values)
    if values.dtype.kind in "mM":
        return values
    if values.dtype.kind not in "fiu":
        return pa.array(map(decode_text, values.tolist()), pa.string())
    for name in ("_FillValue", "missing_value"):
        fill = np.asarray(variable.attributes.get(name, []))
        if fill.size and fill.dtype.kind in "fiu" and not np.isnan(fill).all():
            is_missing = is_missing | np.isin(values, fill.astype(values.dtype))
    values = np.where(is_missing, np.nan, values) if is_missing.any() else values
    scale, offset = variable.packing
    return values if (scale, offset) == (1, 0) else values * np.float64(scale) + offset


def _find_groups(variables: Sequence[Variable], options: ReadOptions) -> list[_Group]:
    time_names = list(map(str, options.time or ()))
    requested = [*map(str, options.columns or ()), *time_names]
    times = [each for each in variables if each.is_among(time_names) and each.is_vector]
    times += [each for each in variables if each.is_time]
    scalars = [each for each in variables if math.prod(each.data.shape) == 1]
    by_key: dict[tuple[Any, ...], _Group] = {}
    for variable in variables:
        axis = _find_time_axis(variable, times)
        if axis is not None and _is_tabular(variable, axis, requested):
            dimension = variable.dimensions and variable.dimensions[axis]
            time = _find_time(variable, axis, times)
            rates = () if time else _find_rates(variable, scalars)
            key = variable.data.shape[axis], time, tuple(rate[1:] for rate in rates), dimension
            by_key.setdefault(key, _Group(key[0], time, rates)).axes[variable] = axis
    groups = [group for group in by_key.values() if group.measured]
    # Arrays with neither times nor their own rate are spectra or calibrations, unless they are the longest.
    longest = max((math.inf if group.has_times else group.row_count for group in groups), default=0)
    # Cells and struct array elements, such as trials/1 and trials/2, are treated alike.
    stems = {group: {re.sub(r"/\d+\b", "/", each.path) for each in group.measured} for group in groups}
    longest_stems = {stem for group in groups if group.row_count == longest for stem in stems[group]}
    return [
        group
        for group in groups
        if group.has_times
        or group.row_count == longest
        or (group.row_count >= MIN_SERIES_ROWS and stems[group] & longest_stems)
        or (group.row_count >= MIN_SERIES_ROWS and any(_find_rates(each, scalars, -1) for each in group.axes))
        or any(each.is_among(requested) for each in group.axes)
    ]


def _is_tabular(variable: Variable, axis: int, requested: list[str]) -> bool:
    shape = variable.data.shape
    if not variable.may_be_measured:
        return variable.is_vector and variable.data.dtype.kind != "c"
    is_table = variable.dimensions is not None or sum(size > 1 for size in shape) <= 2
    return (is_table and math.prod(shape) <= MAX_CHANNELS * shape[axis]) or variable.is_among(requested)


def _find_time_axis(variable: Variable, times: Sequence[Variable]) -> int | None:
    """Return the axis of a time dimension, or else one as long as a time array, or else the longest."""
    shape = variable.data.shape
    if math.prod(shape) < 2:
        return None
    if variable.dimensions is not None:
        known = {time.dimensions[0] for time in times if time.dimensions}
        axes = [axis for axis, name in enumerate(variable.dimensions) if name in known or is_time_name(name)]
        if axes or known:
            return max(axes, key=shape.__getitem__, default=None)
    lengths = {max(time.data.shape) for time in times}
    return max(range(len(shape)), key=lambda axis: (shape[axis] in lengths, shape[axis]))


def _find_time(variable: Variable, axis: int, times: Sequence[Variable]) -> Variable | None:
    """Return the time array of matching length that shares the most enclosing groups with `variable`."""
    dimension = variable.dimensions and variable.dimensions[axis]
    parents = set(PurePosixPath(variable.path).parents)
    matches = [time for time in times if max(time.data.shape) == variable.data.shape[axis]]
    matches = [time for time in matches if not dimension or dimension in (time.dimensions or ())]
    return max(matches, key=lambda time: len(parents & set(PurePosixPath(time.path).parents)), default=None)


def _find_rates(
    variable: Variable, scalars: Sequence[Variable], stop: int | None = None
) -> tuple[tuple[str, float, bool], ...]:
    """Return (name, Hz, is_explicit) for each rate in the innermost scope that has an explicit one.

    The scopes are the attributes of the variable and of its groups, then the scalars in those groups.
    `stop=-1` excludes the file's root group.
    """
    scopes = [each.items() for each in (variable.attributes, *variable.inherited[:stop])]
    for parent in list(PurePosixPath(variable.path).parents)[:stop]:
        siblings = (each for each in scalars if PurePosixPath(each.path).parent == parent)
        scopes.append({PurePosixPath(each.path).name: each for each in siblings}.items())
    intervals = INTERVAL_NAMES | ({"dx"} if variable.attributes.get("xunit") in ("s", b"s") else set())
    rates = []
    for scope in scopes:
        for name, value in scope:
            key = "".join(split_words(str(name)))
            if RATE_NAME.fullmatch(key) or key in AMBIGUOUS_RATE_NAMES | intervals:
                value, unit = (value.data[...], value.unit) if isinstance(value, Variable) else (value, "")
                if 0 < (number := _to_number(value) or 0) < math.inf:
                    factor = {"kHz": 1e3, "MHz": 1e6}.get(unit, 1)
                    rate = 1 / number / (parse_time_unit(unit) or 1) if key in intervals else number * factor
                    rates.append((name, rate, key not in AMBIGUOUS_RATE_NAMES))
        if any(is_explicit for *_, is_explicit in rates):
            break
    return tuple(rates)


def _to_number(value: object) -> float | None:
    array = np.asarray(value)
    return float(array.item()) if array.size == 1 and array.dtype.kind in "fiu" else None
