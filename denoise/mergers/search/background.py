"""False-alarm rates from the time slides of any number of analysis chunks, accumulated in constant memory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

SECONDS_PER_DAY = 86400
SCORE_GRID = (10 * np.sinh(np.linspace(-10, 10, 20001))).round(4)
"""Scores at which rates are evaluated: in steps of 0.01 near zero, and of 0.1% far from it."""
VETO_WINDOW_SECONDS = 1.0
"""Time on each side of a confident event that is removed from the background of weaker events."""
MAX_CONFIDENT_PROBABILITY, MAX_CONFIDENT_RATE_PER_DAY = 0.01, 1.0
"""An event is confident if its false-alarm probability in the analyzed time and its rate are within these."""
FALLBACK_CONFIDENT_SCORE = 10.0
"""Replaces those tests if there are too few slides. Noise reaches this score about once in several days."""


class SlideTriggers(NamedTuple):
    """The time-slide triggers of one analysis chunk of `seconds`."""

    seconds: float
    thresholds: np.ndarray
    """Score above which each slide's triggers are complete, shape (slides,)."""
    event_scores: np.ndarray
    """Scores of the zero-lag triggers that are positive."""
    score: np.ndarray
    slide_threshold: np.ndarray
    event_score: np.ndarray
    """Each of shape (triggers,): the score, the threshold of its slide, and the highest of `event_scores`
    that shares data with it."""


def collect_slide_triggers(triggers: pd.DataFrame, thresholds: np.ndarray, seconds: float) -> SlideTriggers:
    """Extract the time-slide triggers from the fields of a `ChunkResult`, for a chunk of `seconds`."""
    shifted = triggers[triggers["slide"] > 0]
    events = triggers[(triggers["slide"] == 0) & (triggers["score"] > 0)]
    times = shifted[["time", "time_L1"]].to_numpy()
    event_score = np.full(len(shifted), -np.inf)
    for time, score in events.sort_values("score")[["time", "score"]].to_numpy():
        event_score[(np.abs(times - time) < VETO_WINDOW_SECONDS).any(1)] = score
    return SlideTriggers(
        seconds,
        thresholds[1:],
        events["score"].to_numpy(),
        shifted["score"].to_numpy(),
        thresholds[shifted["slide"]],
        event_score,
    )


@dataclass(frozen=True)
class Background:
    """The cumulative distribution of time-slide scores."""

    louder_counts: np.ndarray
    """Number of time-slide triggers at or above each score of `SCORE_GRID`."""
    seconds: np.ndarray
    """Total duration of the slides that are complete at each score of `SCORE_GRID`."""
    confident_score: float = np.inf
    """Minimum score of the confident events, which are removed from the background of weaker events."""

    @property
    def rates_per_day(self) -> np.ndarray:
        """The rate (n + 1) / T at each score of `SCORE_GRID`, made non-increasing. Infinite if there are
        no slides."""
        with np.errstate(divide="ignore"):
            rates = (self.louder_counts + 1) * SECONDS_PER_DAY / self.seconds
        return np.maximum.accumulate(rates[::-1])[::-1]

    def get_rates(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the false alarms per day at `scores`, and whether each is an upper bound (n = 0)."""
        indices = _get_grid_indices(scores)
        return self.rates_per_day[indices], self.louder_counts[indices] == 0

    def get_threshold(self, per_day: float) -> float:
        """Return the lowest score with at most `per_day` false alarms per day, or infinity if there
        is none."""
        return float(SCORE_GRID[self.rates_per_day <= per_day].min(initial=np.inf))

    def to_table(self) -> pd.DataFrame:
        """Return `score`, `false_alarms_per_day` and `upper_bound`, with a row for each step of the rate."""
        rates = self.rates_per_day
        steps = np.flatnonzero(rates[1:] < rates[:-1]) + 1
        return pd.DataFrame(
            {
                "score": SCORE_GRID[steps],
                "false_alarms_per_day": rates[steps],
                "upper_bound": self.louder_counts[steps] == 0,
            }
        )


def estimate_background(
    iterate_chunks: Callable[[], Iterable[SlideTriggers]], scores: np.ndarray, analysed_seconds: float
) -> Background:
    """Estimate the background with hierarchical removal (Abbott et al. 2016, Phys. Rev. X 6, 041015).

    In descending order of score, each event is ranked with the louder events removed and itself included. The
    removal stops at the first event that is not confident.

    Args:
        iterate_chunks: Returns the time-slide triggers of all chunks. It is called twice.
        scores: Scores of the zero-lag events.
        analysed_seconds: Zero-lag live time.
    """
    scores = np.sort(scores)[::-1]
    rates, is_upper_bound = _count_triggers(iterate_chunks(), -np.inf).get_rates(scores)
    is_rare = rates * analysed_seconds / SECONDS_PER_DAY <= MAX_CONFIDENT_PROBABILITY
    is_significant = is_rare & (rates <= MAX_CONFIDENT_RATE_PER_DAY) & (scores > 0)
    is_confident = np.logical_and.accumulate(
        is_significant | ((is_rare | is_upper_bound) & (scores >= FALLBACK_CONFIDENT_SCORE))
    )
    return _count_triggers(iterate_chunks(), scores[is_confident].min(initial=np.inf))


def _count_triggers(chunks: Iterable[SlideTriggers], confident_score: float) -> Background:
    steps, seconds = np.zeros(len(SCORE_GRID) + 1, int), np.zeros(len(SCORE_GRID))
    for chunk in chunks:
        # A trigger counts from its slide's threshold, or from the score of the confident event that it shares
        # data with, up to its own score.
        event_score = np.where(chunk.event_score >= confident_score, chunk.event_score, -np.inf)
        first_index = np.maximum(
            np.searchsorted(SCORE_GRID, chunk.slide_threshold), _get_grid_indices(event_score)
        )
        last_index = _get_grid_indices(chunk.score)
        np.add.at(steps, first_index[first_index <= last_index], 1)
        np.add.at(steps, last_index[first_index <= last_index] + 1, -1)
        events = _get_grid_indices(chunk.event_scores[chunk.event_scores >= confident_score])
        # Remove the live time in which either detector contains a louder confident event.
        live_fraction = (
            1 - 2 * VETO_WINDOW_SECONDS * (len(events) - _count_cumulative(events)) / chunk.seconds
        ).clip(0) ** 2
        seconds += (
            chunk.seconds * live_fraction * _count_cumulative(np.searchsorted(SCORE_GRID, chunk.thresholds))
        )
    return Background(steps.cumsum()[:-1], seconds, confident_score)


def _get_grid_indices(scores: np.ndarray) -> np.ndarray:
    return (np.searchsorted(SCORE_GRID, scores, "right") - 1).clip(0)


def _count_cumulative(indices: np.ndarray) -> np.ndarray:
    return np.bincount(indices, minlength=len(SCORE_GRID)).cumsum()[: len(SCORE_GRID)]
