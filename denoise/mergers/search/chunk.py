"""The input and the output of a searcher. An analysis chunk is a list of blocks, with cyclic time slides."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from denoise.mergers.constants import WHITENED_RATE_HZ, WINDOW_SECONDS

CONTEXT_SECONDS = 2
"""Data that a block holds before and after its merger times."""
MAX_CHUNK_SECONDS = 256
"""Maximum length of a chunk. It allows 4,800 slides, and its filter outputs take about 100 MB."""
CLUSTER_SECONDS = 1.0
"""A trigger is the highest score within this time."""
COLUMNS = ("slide", "time", "time_L1", "score", "snr", "snr_H1", "snr_L1", "chirp_mass", "delay_ms")


@dataclass(frozen=True)
class Block:
    """Up to about a minute of merger times, with constant detectors and ASDs."""

    start: float
    """In seconds, relative to any origin."""
    seconds: float
    series: np.ndarray
    """Whitened float32 (detectors, samples) from `CONTEXT_SECONDS` before `start`. Missing data is zero."""
    asd: np.ndarray
    """Shape (detectors, 1025) at 0.5 Hz, in any common unit. It is infinite outside the passband."""

    def select_detectors(self, count: int) -> Block:
        """Return the block with only its first `count` detectors."""
        return replace(self, series=self.series[:count], asd=self.asd[:count])

    def extract_windows(self, starts: np.ndarray) -> np.ndarray:
        """Return 2 s windows (len(starts), detectors, 2048) that begin `starts` seconds after `start`."""
        first = np.rint((starts + CONTEXT_SECONDS) * WHITENED_RATE_HZ).astype(int)
        samples = first[:, None] + np.arange(int(WINDOW_SECONDS * WHITENED_RATE_HZ))
        return self.series.take(samples, 1, mode="clip").swapaxes(0, 1)


@dataclass(frozen=True)
class ChunkResult:
    """The triggers of one chunk."""

    triggers: pd.DataFrame
    """`COLUMNS`, clustered within each slide. Slide 0 is zero lag. `time` is the merger time at H1, and
    `time_L1` is the time in L1's unshifted data. In other slides, the last five columns may be NaN."""
    thresholds: np.ndarray
    """Shape (slides + 1,). Each slide's triggers are complete above this score, and absent below it."""


def cluster_triggers(
    times: np.ndarray, scores: np.ndarray, slides: np.ndarray | None = None, seconds: float = CLUSTER_SECONDS
) -> np.ndarray:
    """Return the indices of the `scores` that are highest in their slide within `seconds`, highest first."""
    slides = np.zeros(len(times), int) if slides is None else slides
    order = np.lexsort((times, slides))
    times, scores, slides = times[order], scores[order], slides[order]
    is_best = np.ones(len(times), bool)
    for step in range(1, len(times)):
        is_near = (times[step:] - times[:-step] < seconds) & (slides[step:] == slides[:-step])
        if not is_near.any():
            break
        is_later_higher = scores[step:] > scores[:-step]
        is_best[:-step] &= ~(is_near & is_later_higher)
        is_best[step:] &= ~(is_near & ~is_later_higher)
    return order[is_best][np.argsort(-scores[is_best], kind="stable")]
