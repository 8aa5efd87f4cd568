"""Conversion of tables to recordings: selection of the time column and of the columns to clean."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace

import numpy as np

from denoise.errors import DenoiseError
from denoise.series.io.base import NoRowsError, Recording
from denoise.series.io.evidence import classify_non_measurement, find_norms
from denoise.series.io.groups import check_single_sensor, split_rows
from denoise.series.io.options import ReadOptions, deduplicate_names, find_columns
from denoise.series.io.sampling import Timeline, is_same_rate, make_uniform_timeline, measure_timeline
from denoise.series.io.screening import ANGLE_UNITS, ScreenedColumn
from denoise.series.io.table import Changes, Column, Table
from denoise.series.io.time_axis import TimeAxis
from denoise.series.io.time_detection import detect_time_axes, read_time_axis
from denoise.tabular.timestamps import RowLocator

MAX_LISTED_COLUMNS = 12  # of those that pass through, in the summary


@dataclass(frozen=True)
class _Selection:
    """The columns named by --columns, --time and --by. None if the option was not given."""

    columns: list[Column] | None
    time: list[Column] | None
    by: list[Column] | None

    def restrict(self, table: Table) -> _Selection:
        columns, time, by = (
            each and [column for column in each if column in table.columns] for each in vars(self).values()
        )
        # If --time names a column of another table, this table's is detected.
        return _Selection(columns, time or (None if self.time else self.time), by)


@dataclass(frozen=True)
class _Part:
    """The `rows` of a table that form one recording."""

    name: str
    table: Table
    rows: np.ndarray | slice
    numbers: dict[Column, np.ndarray]  # the numeric columns other than `time_columns`, at `rows`
    time_axis: TimeAxis | None
    time_columns: set[Column]
    locate: RowLocator

    def take_rows(self, rows: np.ndarray, name: str) -> _Part:
        numbers = {column: values[rows] for column, values in self.numbers.items()}
        axis = self.time_axis and replace(self.time_axis, times=self.time_axis.times[rows])
        part = replace(self, name=name, rows=rows, numbers=numbers, time_axis=axis)
        return replace(part, locate=lambda row: self.locate(rows[row]))


def assemble_recordings(name: str, tables: Sequence[Table], options: ReadOptions) -> list[Recording]:
    """Return one recording per table of the input `name` or, with --by, per sensor in each table."""
    tables = [table for table in tables if table.row_count]
    if not tables:
        raise NoRowsError(name)
    columns = [column for table in tables for column in table.columns]
    named = {"--columns": options.columns, "--time": options.time, "--by": options.by}
    found = {key: find_columns(names or (), columns, name, key) for key, names in named.items()}
    selection = _Selection(*(None if names is None else found[key] for key, names in named.items()))
    for column in selection.columns or []:
        if not column.is_numeric:
            raise DenoiseError(f"{name}: {column.name} does not hold numbers. Give --columns one that does.")
    tables = [table for table in tables if selection.restrict(table).columns != []] or tables[:1]
    recordings: list[Recording] = []
    for table in tables:
        table_name = f"{name}, {table.part}" if len(tables) > 1 else name
        recordings += _split_table(table_name, table, selection.restrict(table), options)
    return [recording for recording in recordings if recording.channels] or recordings[:1]


def merge_changes(recordings: Sequence[Recording], cleaned: Sequence[np.ndarray]) -> Changes:
    """Return the changes to an input, given a cleaned (rows, channels) array for each of its recordings."""
    changes: dict[Column, np.ndarray] = {}
    for recording, values in zip(recordings, cleaned, strict=True):
        for column, new in recording.restore(values).items():
            changes[column] = np.fmax(changes[column], new) if column in changes else new
    return changes


def _split_table(name: str, table: Table, selection: _Selection, options: ReadOptions) -> Iterator[Recording]:
    locate = table.locate or (lambda row: f"{name}, index {row}")
    numbers = {column: column.to_float64() for column in table.columns if column.is_numeric}
    axes = [read_time_axis(selection.time, numbers, options, locate)] if selection.time else []
    if table.times is None:
        candidates = [column for column in table.columns if column not in (selection.columns or [])]
        with suppress(DenoiseError) if selection.time is not None else nullcontext():
            axes += detect_time_axes(candidates, numbers, options, locate)
    axis = axes[0] if axes and selection.time != [] else None
    # A secondary candidate with only a short name or uniform steps may be a measurement.
    certain = [each for each in axes if each is axis or each.evidence == "name" or each.is_row_counter]
    time_columns = {column for each in certain for column in each.columns}
    numbers = {column: values for column, values in numbers.items() if column not in time_columns}
    if not numbers:
        raise DenoiseError(f"{locate(0)}: no column besides the time holds numbers. Try --columns or --time.")
    part = _Part(name, table, slice(None), numbers, axis, time_columns, locate)
    filled = np.flatnonzero(~table.blank) if axis and table.blank is not None and table.blank.any() else None
    if not selection.by:
        yield _build_recording(part if filled is None else part.take_rows(filled, name), selection, options)
        return
    for group, rows in split_rows(selection.by, name).items():
        if len(rows := rows if filled is None else np.intersect1d(rows, filled)):
            group_part = part.take_rows(rows, f"{name}, {group}")
            yield replace(_build_recording(group_part, selection, options), part=group)


def _build_recording(part: _Part, selection: _Selection, options: ReadOptions) -> Recording:
    selected = selection.columns or []
    screened, reasons = _screen_columns(part, selected, options)
    values = {column: each.values for column, each in screened.items()}
    measured = [column for column in screened if column not in reasons]
    norms = find_norms(values, [each for each in measured if each.role == "unknown" and each not in selected])
    channels = [each for each in measured if each not in norms]
    channels = channels if selection.columns is None else [each for each in channels if each in selected]
    if selection.by is None and any(column.role == "unknown" for column in channels):
        labels = [column for column in part.table.columns if column not in {*part.time_columns, *measured}]
        if isinstance(part.rows, np.ndarray):
            labels = [replace(column, values=column.values.take(part.rows)) for column in labels]
        times = part.time_axis.times if part.time_axis else None
        check_single_sensor(labels, {column: values[column] for column in channels}, times, part.locate)
    timeline, notes = _build_timeline(part, options)
    for column in channels if options.missing != () else ():
        screened[column].mask_stuck_samples()

    norms = {column: axes for column, axes in norms.items() if set(axes) & set(channels)}
    fixed_axes = {axis: values[axis] for axes in norms.values() for axis in axes if axis not in channels}
    norm_masks = {column: 0 * values[column] for column in norms}  # NaN where the norm is missing
    stacked = np.array([screened[column].values for column in channels]).reshape(-1, len(timeline.times)).T
    # The closures must not keep a second copy of the samples alive.
    restorers = {column: replace(screened[column], values=np.empty(0)) for column in channels}
    notes += part.table.notes + _describe_columns(part, restorers, norms, reasons)
    rows, row_count = part.rows, part.table.row_count

    def store(column: Column, new: np.ndarray) -> np.ndarray:
        if isinstance(rows, np.ndarray):
            new, subset = np.full(row_count, np.nan), new
            new[rows] = subset
        return column.quantize(new)

    def restore(cleaned: np.ndarray) -> Changes:
        pairs = zip(channels, cleaned.T, strict=True)
        changes = {column: store(column, restorers[column].restore(new)) for column, new in pairs}
        for column, axes in norms.items():
            components = [changes[axis][rows] if axis in channels else fixed_axes[axis] for axis in axes]
            changes[column] = store(column, np.linalg.norm(components, axis=0) + norm_masks[column])
        return changes

    def quantize(cleaned: np.ndarray) -> np.ndarray:
        changes, result = restore(cleaned), np.empty_like(cleaned)
        for index, column in enumerate(channels):
            result[:, index] = restorers[column].unwrap_near(changes[column][rows], cleaned[:, index])
        return result

    names = deduplicate_names([column.name for column in channels])
    return Recording(part.name, names, stacked, timeline, restore, notes, "", quantize, part.table.full_scale)


def _screen_columns(
    part: _Part, selected: list[Column], options: ReadOptions
) -> tuple[dict[Column, ScreenedColumn], dict[Column, str]]:
    """Return the numeric columns with their markers masked, and the reason for each non-measurement."""
    screened, reasons = {}, dict[Column, str]()
    for column, values in part.numbers.items():
        if column.role == "label" and column not in selected:
            continue
        screened[column] = each = ScreenedColumn(values)
        each.mask_markers(options.missing)
        each.unwrap_angle(column.base_name)
        if column.role == "unknown" and column not in selected:
            reason = classify_non_measurement(column.base_name, each.values, part.time_axis)
            if reason in ("rarely changes", "code") and options.missing != ():
                # A sensor that is idle or clipped most of the time is classified by its other samples.
                (live := ScreenedColumn(each.values)).mask_stuck_samples()
                reason = classify_non_measurement(column.base_name, live.values, part.time_axis) and reason
            reasons |= {column: reason} if reason else {}
    return screened, reasons


def _build_timeline(part: _Part, options: ReadOptions) -> tuple[Timeline, list[str]]:
    table = part.table
    if part.time_axis:
        timeline, note = part.time_axis.build_timeline(options, options.rate or table.rate, part.locate)
        median = np.median(np.abs(np.diff(timeline.times))) if timeline.gap_ratio > 1.5 else 0
        if median and timeline.rate and not options.rate and not is_same_rate(1 / median, timeline.rate):
            note += f" If rows are missing periodically, give --rate {1 / median:.4g}."  # like rounded times
        return timeline, [note]
    if table.times is not None:
        return measure_timeline(table.times[part.rows], 1.0, options.rate, part.locate), []
    is_declared = all(column.role != "unknown" for column in part.numbers)
    if is_declared and table.rate and options.rate and not is_same_rate(table.rate, options.rate):
        raise DenoiseError(
            f"{part.name} is sampled at {table.rate:.6g} Hz, not {options.rate:g} Hz. Omit --rate."
        )
    return make_uniform_timeline(len(next(iter(part.numbers.values()))), options.rate or table.rate), []


def _describe_columns(
    part: _Part,
    channels: dict[Column, ScreenedColumn],
    norms: dict[Column, tuple[Column, ...]],
    reasons: dict[Column, str],
) -> list[str]:
    notes = [
        f"{column.name} is recomputed as the norm of {', '.join(axis.name for axis in axes)}."
        for column, axes in norms.items()
    ]
    for column, screened in channels.items():
        if angle := screened.angle_range:
            notes.append(f"{column.name} is cleaned as an angle in {ANGLE_UNITS[angle[1]]}.")
        if masked := screened.masked:
            notes.append(f"Samples of {column.name} left unchanged: {'; '.join(masked)}.")
    passed, used = [], {*channels, *norms, *(part.time_axis.columns if part.time_axis else ())}
    for column in part.table.columns:
        if column not in used and column.role != "label" and reasons.get(column) != "empty":
            reason = "time" if column in part.time_columns else "unselected" if column.is_numeric else "text"
            passed.append(f"{column.name} [{reasons.get(column, reason)}]")
    if passed:
        more = f" and {len(passed) - MAX_LISTED_COLUMNS} more" if len(passed) > MAX_LISTED_COLUMNS else ""
        notes.append(f"Passed through: {', '.join(passed[:MAX_LISTED_COLUMNS])}{more}.")
    return notes
