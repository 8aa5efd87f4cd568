"""One channel of a recording or a simulation, as input for training."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Series:
    """One channel, as (samples,) contiguous segments in time order."""

    segments: Sequence[np.ndarray]
    rate: float | None
    """In Hz."""
    description: str
    period: float | None = None
    """In samples."""
    truth: np.ndarray | None = None
    """The noise-free signal of the concatenated segments. Only simulations have it."""
    full_scale: float | None = None
    """The full scale of an audio file, in the unit of the samples."""
