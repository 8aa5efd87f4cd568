"""The time axis of a table: its values, their unit, and the resulting timeline."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from denoise.errors import DenoiseError
from denoise.series.io.options import ReadOptions
from denoise.series.io.sampling import Timeline, measure_timeline, take_excerpt
from denoise.series.io.table import Column
from denoise.tabular.intervals import estimate_interval
from denoise.tabular.names import SECONDS_PER_UNIT, split_words
from denoise.tabular.timestamps import RowLocator

UNIX_SECONDS = (1e9, 4e9)  # the years 2001 to 2096
UNIX_UNITS = {1.0: "seconds", 1e-3: "milliseconds", 1e-6: "microseconds", 1e-9: "nanoseconds"}
DAY_NUMBER_RANGES = ((3e4, 7e4), (7.1e5, 7.5e5), (2.44e6, 2.47e6))  # Excel and MJD, MATLAB, Julian date
AMBIGUOUS_STEP = 1000  # integer times with steps this large are more often µs or ns than seconds
MIN_SECONDS_STEP = 1e-4  # smaller steps at the magnitude of day numbers are more often days
FAST_NANOSECOND_STEP = 2e5  # 5 kHz; with larger steps, apparent Unix ms or µs may be an uptime in ns


@dataclass(frozen=True)
class TimeAxis:
    columns: tuple[Column, ...]
    times: np.ndarray  # (rows,), NaN where missing
    unit: float | None  # in seconds, if the input states it
    evidence: Literal["name", "short name", "steps"] = "name"  # a short name is one like `t`

    @property
    def name(self) -> str:
        return ", ".join(column.name for column in self.columns)

    @property
    def step(self) -> float:
        """The median nonzero step, in the column's unit."""
        steps = np.abs(np.diff(take_excerpt(self.times)))
        return float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0

    @property
    def is_row_counter(self) -> bool:
        """A row counter locates gaps but gives no sample rate."""
        return self.evidence == "steps" and self.unit is None and self.step == 1

    def build_timeline(
        self, options: ReadOptions, rate: float | None, locate: RowLocator
    ) -> tuple[Timeline, str]:
        """Return the timeline and a note for the summary. `rate` in Hz comes from --rate or a header."""
        if np.isnan(self.times).any():
            raise DenoiseError(
                f"{locate(int(np.argmax(np.isnan(self.times))))}: the row has no time in {self.name}, or "
                "one in another format. Correct or delete the row, or give --time-format or --time."
            )
        unit = self.unit
        if options.time_unit and len(self.columns) == 1 and self.columns[0].is_numeric:
            unit = SECONDS_PER_UNIT[options.time_unit]
        if unit or rate:
            timeline = measure_timeline(self.times, unit, options.rate if unit else rate, locate)
            return timeline, f"Times come from {self.name}."
        if self.is_row_counter:
            note = f"Rows are counted by {self.name}."
        elif unit := self._infer_unit(options, locate):
            note = f"Times come from {self.name}, taken as {UNIX_UNITS[unit]}."
            return measure_timeline(self.times, unit, None, locate), note
        else:
            note = f"Times come from {self.name}, which states no unit: --time-unit would give the rate."
        timeline = measure_timeline(self.times, None, None, locate)
        size = abs(timeline.step)
        timeline = replace(timeline, times=timeline.times / size, step=timeline.step / size)
        return replace(timeline, in_seconds=False), note

    def _infer_unit(self, options: ReadOptions, locate: RowLocator) -> float | None:
        """Return the unit in seconds that the values imply, or None if cleaning can do without one."""
        step, size = self.step, self.times.max()
        for unit in UNIX_UNITS:
            if UNIX_SECONDS[0] <= size * unit < UNIX_SECONDS[1]:
                max_step = {1.0: AMBIGUOUS_STEP, 1e-9: np.inf}.get(unit, FAST_NANOSECOND_STEP)
                if step < max_step or _is_whole_minutes(step * unit):
                    return unit
        is_coarse = step >= AMBIGUOUS_STEP and not (_is_whole_minutes(step) and step <= SECONDS_PER_UNIT["d"])
        may_be_days = any(low < self.times.min() and size < high for low, high in DAY_NUMBER_RANGES)
        if may_be_days := may_be_days and 0 < step < 1.5:
            # A sub-day interval in days is neither a short decimal nor a power of two, but its rounding is.
            mean = estimate_interval(np.abs(np.diff(take_excerpt(self.times))))[0]
            is_round = np.isclose([float(f"{mean:.2g}"), 2 ** np.rint(np.log2(mean))], mean, 1e-3, 0).any()
            may_be_days = step % 0.125 == 0 or step < MIN_SECONDS_STEP or not is_round
        if is_coarse or may_be_days:
            if options.needs_seconds or (is_coarse and self.evidence != "steps"):
                raise DenoiseError(
                    f"{locate(0)}: {self.name} steps by {step:.6g} and states no unit. Give --time-unit ns, "
                    "us, ms, s or d (for Excel, MATLAB and Julian day numbers), or give --rate."
                )
            return None
        is_date = not {"date", "datetime"}.isdisjoint(split_words(self.name))
        sample = take_excerpt(self.times)
        looks_like_seconds = step <= 1 or _is_whole_minutes(step) or (sample != np.rint(sample)).any()
        return 1.0 if (looks_like_seconds and not is_date) or options.needs_seconds else None


def _is_whole_minutes(seconds: float) -> bool:
    return seconds > 1 and abs(seconds - 60 * round(seconds / 60)) <= 0.5
