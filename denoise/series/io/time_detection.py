"""Detection of the columns that hold times."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from denoise.errors import DenoiseError
from denoise.series.io.options import ReadOptions
from denoise.series.io.sampling import take_excerpt
from denoise.series.io.table import Column
from denoise.series.io.time_axis import TimeAxis
from denoise.tabular import names, timestamps
from denoise.tabular.names import DAY_SECONDS, SECONDS_PER_UNIT, TIME_HINTS, split_words, strip_unit
from denoise.tabular.timestamps import DATE, TIME_OF_DAY, RowLocator, find_first_timestamp

MIN_MONOTONICITY = 0.8  # minimum absolute mean of the signs of the nonzero steps
YEAR_SECONDS, MONTH_SECONDS = 366 * DAY_SECONDS, 31 * DAY_SECONDS  # upper bounds, for ordering
CALENDAR = dict.fromkeys(["year", "yr", "yyyy", "yy"], YEAR_SECONDS)
CALENDAR |= dict.fromkeys(["month", "mon", "mo"], MONTH_SECONDS)

Numbers = Mapping[Column, np.ndarray]


def read_time_axis(
    columns: list[Column], numbers: Numbers, options: ReadOptions, locate: RowLocator
) -> TimeAxis:
    """Read the `columns` that --time names: one column, a date and a time, or components such as sec, ns."""
    axes = [_read_column(column, numbers, options, locate) for column in columns]
    if len(axes) == 1:
        return axes[0]
    joined = _join_date_and_time(axes) or _join_components(columns, numbers)
    if joined is None or len(joined.columns) < len(columns):
        raise DenoiseError(
            f"{locate(0)}: cannot join {', '.join(column.name for column in columns)} into one time. Give "
            "--time one column, a date and a time of day, or integers named like year, hour, sec or ns."
        )
    return joined


def detect_time_axes(
    columns: Sequence[Column], numbers: Numbers, options: ReadOptions, locate: RowLocator
) -> list[TimeAxis]:
    """Return the non-constant time axes among `columns`, best first."""
    axes, errors = [], []
    leading = _find_unnamed_candidates(columns, numbers)
    for column in columns:
        try:
            if column.role != "sampled" and (axis := _detect_axis(column, numbers, options, locate, leading)):
                axes.append(axis)
        except DenoiseError as error:
            errors.append(error)
    joined = [_join_date_and_time(axes), _join_components(columns, numbers)]
    axes = [axis for axis in [*filter(None, joined), *axes] if np.diff(take_excerpt(axis.times)).any()]
    if errors and not any(axis.evidence != "steps" for axis in axes):
        raise errors[0]
    axes.sort(key=_rank_axis, reverse=True)
    if len(axes) > 1 and axes[0].evidence == "steps" and not axes[0].is_row_counter:
        counter = next((axis for axis in axes if axis.is_row_counter), None)
        if counter and counter.columns[0].role != "label" and options.time is None:
            raise DenoiseError(
                f"{locate(0)}: {axes[0].name} rises steadily and may be the time. Give --time "
                f"{axes[0].name!r} if it is, or --time {counter.name!r} if it is a measurement."
            )
    return axes


def _rank_axis(axis: TimeAxis) -> tuple[float, ...]:
    times = take_excerpt(axis.times)
    advance = abs(np.nansum(np.sign(np.diff(times)))) / len(times)
    is_named, is_counter = axis.evidence != "steps", axis.unit is None and axis.step == 1
    return is_named, round(advance, 1), not is_counter, axis.evidence == "name", axis.unit is not None


def _find_unnamed_candidates(columns: Sequence[Column], numbers: Numbers) -> list[Column]:
    """Return the columns that may be a time axis whatever their name: indexes and leading columns."""
    full = [column for column in columns if column in numbers and column.role == "unknown"]
    full = [column for column in full if np.isfinite(take_excerpt(numbers[column])).mean() > 0.5]
    # After a row counter, the time may be in any column, as long as another is left to clean.
    has_counter = len(full) > 2 and 2 * np.sum(np.diff(numbers[full[0]]) == 1) > len(numbers[full[0]])
    count = len(full) if has_counter else int(len(full) > 1)
    return [column for column in columns if column.role == "label"] + full[:count]


def _detect_axis(
    column: Column, numbers: Numbers, options: ReadOptions, locate: RowLocator, leading: list[Column]
) -> TimeAxis | None:
    if column.is_text:
        if find_first_timestamp(column.values) is None and not names.is_time_name(column.base_name):
            return None
        return _read_column(column, numbers, options, locate)
    axis = _read_column(column, numbers, options, locate)
    times = take_excerpt(axis.times)
    steps = np.diff(times[np.isfinite(times)])
    if not steps.any():
        return None
    stem = split_words(strip_unit(column.base_name))
    is_monotonic = abs(np.sign(steps[steps != 0]).mean()) >= MIN_MONOTONICITY
    is_hinted = not column.is_numeric or bool(TIME_HINTS.intersection(stem)) or _starts_with_unit(stem)
    is_hinted |= "time" in "".join(stem) and _rises_uniformly(steps)  # as in acqtime
    if names.is_time_name(column.base_name) or (is_hinted and is_monotonic):
        return replace(axis, evidence="short name") if stem == ["min"] else axis
    # T, h and d alone may also be a temperature, a height and a distance.
    bracketed = re.search(r"[(\[](\w+)[)\]]", column.base_name)
    unit = SECONDS_PER_UNIT.get(bracketed[1].lower()) if bracketed else None
    if stem == ["t"] and is_monotonic and ("t" in strip_unit(column.base_name) or unit):
        return replace(axis, evidence="short name")
    if (column in leading or stem == ["t"]) and _rises_uniformly(steps):
        return replace(axis, unit=unit, evidence="steps")
    return None


def _starts_with_unit(stem: list[str]) -> bool:
    """Match `millis`, `t_us` and `seconds_of_day`, but not `h`, `min_speed` or `speed_m_s`."""
    first, *rest = [word for word in stem if word != "t"] or [""]
    if rest:
        return first in SECONDS_PER_UNIT and (len(first) > 3 or rest[0] in ("of", "since"))
    return first in SECONDS_PER_UNIT and len("".join(stem)) > 1


def _rises_uniformly(steps: np.ndarray) -> bool:
    """Test for a constant positive step, allowing for jitter, gaps and a few restarts."""
    median = np.median(steps)
    is_restart = steps <= -5 * median
    if len(steps) < 8 or median <= 0 or is_restart.mean() > 0.02 or np.any((steps < 0) & ~is_restart):
        return False
    return bool(np.mean(np.abs(steps / median - 1) < 0.6) >= 0.8)


def _read_column(column: Column, numbers: Numbers, options: ReadOptions, locate: RowLocator) -> TimeAxis:
    if column.is_numeric:
        is_hinted = TIME_HINTS.intersection(split_words(column.base_name))
        if is_hinted and (dates := timestamps.parse_compact_dates(numbers[column])) is not None:
            return TimeAxis((column,), dates, 1.0)
        return TimeAxis((column,), numbers[column], names.parse_time_unit(column.base_name))
    if not column.is_text:
        since = column.values - column.values[np.argmin(np.isnat(column.values))]
        return TimeAxis((column,), since / np.timedelta64(1, "s"), 1.0)
    if find_first_timestamp(column.values) is None and not options.time_format:
        raise DenoiseError(
            f"{locate(0)}: cannot read {column.values[0].as_py()!r} in column {column.name!r} as a time. "
            "Give its --time-format, such as '%d.%m.%Y %H:%M:%S.%f', another --time, or --time none."
        )
    return TimeAxis((column,), timestamps.parse_timestamps(column.values, options.time_format, locate), 1.0)


def _join_date_and_time(axes: Sequence[TimeAxis]) -> TimeAxis | None:
    texts = [axis for axis in axes if axis.columns[0].is_text]
    firsts = [(axis, find_first_timestamp(axis.columns[0].values)) for axis in texts]
    dates = [axis for axis, first in firsts if first and DATE.fullmatch(first)]
    hours = [axis for axis, first in firsts if first and TIME_OF_DAY.fullmatch(first)]
    if not dates or not hours:
        return None
    return TimeAxis(dates[0].columns + hours[0].columns, dates[0].times + hours[0].times % DAY_SECONDS, 1.0)


def _join_components(columns: Sequence[Column], numbers: Numbers) -> TimeAxis | None:
    """Join a time that is split over columns, such as year to minute, or sec and nanosec."""
    numbers = {column: numbers[column] for column in columns if column in numbers}
    parts: dict[float, Column] = {}
    for column, unit in sorted(_find_components(numbers), key=lambda part: -part[1]):
        values, coarser = numbers[column], min(parts, default=None)
        if coarser is None:
            parts[unit] = column
        elif unit < coarser and _is_integral(numbers[parts[coarser]]):
            is_within = np.nanmin(values) >= 0 and np.nanmax(values) * unit <= coarser * 1.02
            parts |= {unit: column} if is_within else {}
    if len(parts) < 2:
        return None
    counts = {unit: numbers[column] for unit, column in parts.items()}
    times = np.zeros(len(next(iter(counts.values()))))
    if YEAR_SECONDS in counts or MONTH_SECONDS in counts:
        months = 12 * (counts.pop(YEAR_SECONDS, 2000.0) - 1970) + counts.pop(MONTH_SECONDS, 1.0) - 1
        starts = np.nan_to_num(months).astype(np.int64).astype("datetime64[M]").astype("datetime64[s]")
        times += np.where(np.isnan(months), np.nan, (starts - starts[0]).astype(np.int64))
    for unit, values in counts.items():
        times += (values - np.nanmin(values)) * unit
    steps = np.diff(times[np.isfinite(times)])
    if not steps.any() or abs(np.sign(steps[steps != 0]).mean()) < MIN_MONOTONICITY:
        return None
    return TimeAxis(tuple(parts.values()), times, 1.0)


def _find_components(numbers: Numbers) -> Iterator[tuple[Column, float]]:
    """Yield each column whose name ends in a time or calendar unit, with that unit in seconds."""
    for column, values in numbers.items():
        stem = strip_unit(column.base_name)
        last = split_words(stem)[-1:]
        unit = {"MM": MONTH_SECONDS, "mm": 60.0}.get(stem) or (CALENDAR | SECONDS_PER_UNIT).get("".join(last))
        if split_words(stem) == ["day", "of", "year"]:
            unit = DAY_SECONDS
        is_usable = unit and column.role != "sampled" and np.isfinite(values).any()
        if unit and is_usable and (unit == 1 or _is_integral(values)):
            yield column, unit


def _is_integral(values: np.ndarray) -> bool:
    sample = take_excerpt(values)
    return not np.any(sample % 1 > 0)
