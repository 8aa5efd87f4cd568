"""The input of the cleaner."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from denoise.errors import DenoiseError
from denoise.series.io.sampling import Timeline, split_at_gaps
from denoise.series.io.table import Changes


class NoRowsError(DenoiseError):
    """The input has no data rows."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} holds no data rows. Check that the export or download is complete.")


@dataclass
class Recording:
    """The channels to clean that share one timeline."""

    name: str
    channels: list[str]  # unique names
    values: np.ndarray  # (rows, channels) float64 in the input's units and order; NaN if missing or masked
    timeline: Timeline
    restore: Callable[[np.ndarray], Changes]  # converts a cleaned `values` to changes of the input
    notes: list[str] = field(default_factory=list)  # how the input was interpreted, for the summary
    part: str = ""  # distinguishes the recordings of one input, such as `sensor_id 2`
    quantize: Callable[[np.ndarray], np.ndarray] = np.asarray  # rounds cleaned values as the output does
    full_scale: float | None = None  # see `Table`

    @property
    def rate(self) -> float | None:
        """The sample rate in Hz, if known."""
        return self.timeline.rate

    def get_segments(self, channel: int) -> list[np.ndarray]:
        """Return the uniformly sampled segments of the channel at an index, each of shape (samples,)."""
        return [segment.samples for segment in split_at_gaps(self.timeline, self.values[:, channel])]
