"""The result of a scan."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from denoise.mergers.io.channel_segments import ChannelSegment
from denoise.mergers.io.strain import SkippedFile
from denoise.mergers.search.background import SECONDS_PER_DAY
from denoise.mergers.search.gating import Gate
from denoise.mergers.search.injections import DAYS_PER_MONTH

COLUMNS = (
    *("gps_time", "score", "false_alarms_per_day", "upper_bound", "utc"),
    *("snr", "snr_H1", "snr_L1", "chirp_mass", "delay_ms", "flags"),
)
SUMMARY_TRIGGER_COUNT = 3


class RecoveredWaveform(NamedTuple):
    """A trigger's whitened series, shape (detectors, 2048) at 1024 Hz. V1 is omitted if it has no
    valid data."""

    start: float
    """GPS seconds."""
    data: np.ndarray
    signal: np.ndarray
    """The expected waveform, assuming that the trigger is a merger."""


@dataclass(frozen=True)
class ScanResult:
    """The triggers, background, sensitivity and diagnostics of a scan."""

    triggers: pd.DataFrame
    """The listed triggers, with `COLUMNS`, in descending order of score."""
    confident: int
    """Number of top-ranked triggers that are confident events."""
    recoveries: list[RecoveredWaveform]
    """Waveforms of the top-ranked triggers."""
    detectors: list[str]
    origin: int
    """GPS second to which `gates` and `times` are relative."""
    analysed: list[tuple[float, float]]
    """GPS spans of the merger times that were searched."""
    background: pd.DataFrame
    """`false_alarms_per_day` and `upper_bound` against `score`, from the time slides."""
    background_seconds: float
    gates: list[Gate]
    times: np.ndarray
    scores: np.ndarray
    """With `times`: the listed triggers and the best unlisted ones."""
    spectra: dict[str, np.ndarray]
    """ASDs of each detector in 1/√Hz, shape (times, 1025) at 0.5 Hz. They are infinite outside the
    passband."""
    injections: pd.DataFrame | None
    sensitivity: pd.DataFrame | None
    """With `inject`: the simulated mergers with their scores, and the sensitive distance at each rate."""
    inputs: list[ChannelSegment]
    skipped: list[SkippedFile]
    settings: dict[str, str]
    """The model and the options, formatted for the report."""
    notes: list[str]
    """Warnings about skipped files, filtered data and unmet options."""

    @property
    def analysed_seconds(self) -> float:
        return sum(end - start for start, end in self.analysed)

    @property
    def headline(self) -> str:
        """One line with the analyzed time, the background time and the number of gates."""
        days = (
            f" ({self.background_seconds / SECONDS_PER_DAY:,.1f} days)"
            if self.background_seconds >= SECONDS_PER_DAY
            else ""
        )
        return (
            f"Analysed {self.analysed_seconds:,.1f} s of {'+'.join(self.detectors)}, against "
            f"{self.background_seconds:,.0f} s{days} of time slides. Glitches gated: {len(self.gates)}."
        )

    @property
    def summary(self) -> str:
        """The headline, the notes, the top triggers and the sensitive distance, as the command
        prints them."""
        lines = [self.headline, *self.notes]
        for trigger in self.triggers[:SUMMARY_TRIGGER_COUNT].itertuples():
            rate = format_rate(trigger.false_alarms_per_day, trigger.upper_bound)
            flags = f", flagged {trigger.flags}" if trigger.flags else ""
            lines.append(
                f"GPS {trigger.gps_time:.3f}, score {trigger.score:.1f}, false alarms a day {rate}{flags}"
            )
        if self.sensitivity is not None and len(self.sensitivity):
            rate, _, _, distance, error = self.sensitivity.iloc[-1]
            lines.append(
                f"Sensitive distance {distance:,.0f} ± {error:,.0f} Mpc at {rate * DAYS_PER_MONTH:,g} "
                "false alarms a month."
            )
        return "\n".join(lines)


def format_rate(per_day: float, upper_bound: bool) -> str:
    """Format a false-alarm rate per day, prefixed by "under" if it is an `upper_bound`."""
    if np.isinf(per_day):
        return "not estimated"
    number = f"{per_day:.2g}" if per_day < 1 else f"{per_day:,.{1 if per_day < 100 else 0}f}"
    return f"under {number}" if upper_bound else number
