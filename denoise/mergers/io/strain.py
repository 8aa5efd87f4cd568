"""A span of one detector's strain, with its data quality and injection masks."""

import math
from dataclasses import dataclass

import numpy as np

# Bits of GWOSC's quality mask. A set bit is a test passed.
DATA, CBC_CAT1, CBC_CAT2 = 1, 2, 4
# Bits of its injection mask. Bit 3 is ignored, as continuous waves are injected throughout a run.
NO_CBC_INJECTION, NO_BURST_INJECTION, NO_DETCHAR_INJECTION = 1, 2, 4
NO_INJECTION = NO_CBC_INJECTION | NO_BURST_INJECTION | NO_DETCHAR_INJECTION
ALL_BITS_SET = 0xFFFFFFFF
"""The mask of a second that no mask channel covers."""
MASK_TOLERANCE_SECONDS = 1e-3
"""Strain may overlap a masked second by this much without counting as part of it."""


@dataclass(frozen=True, order=True)
class SkippedFile:
    """An input file that is not used."""

    source: str
    reason: str
    """What is wrong, and the remedy. It continues a sentence that begins with the source."""

    def __str__(self) -> str:
        return f"{self.source} {self.reason}"


@dataclass(frozen=True)
class Strain:
    """One detector's evenly sampled strain and its masks."""

    detector: str
    start: float
    """GPS seconds of the first sample."""
    rate: int
    """Hz."""
    samples: np.ndarray
    """NaN where there are no data."""
    quality: np.ndarray | None = None
    """One bit mask per second, from the whole second at or before `start`."""
    injections: np.ndarray | None = None
    """The injection mask, on the same grid as `quality`."""
    skipped: tuple[SkippedFile, ...] = ()
    """The files that were found to be corrupt when this span was read."""

    @property
    def seconds(self) -> int:
        return len(self.samples) // self.rate

    def passes_quality(self, bits: int) -> np.ndarray:
        """Return bool (seconds,): whether the quality mask has all `bits` in each second from `start`."""
        return self._test_bits(self.quality, bits)

    def injected(self, bits: int = NO_INJECTION) -> np.ndarray:
        """Return bool (seconds,): whether each second from `start` has an injection of a kind in `bits`."""
        return ~self._test_bits(self.injections, bits)

    def _test_bits(self, mask: np.ndarray | None, bits: int) -> np.ndarray:
        if mask is None or not len(mask):
            return np.ones(self.seconds, bool)
        begins = self.start - math.floor(self.start) + np.arange(self.seconds)
        covering = (
            np.floor([begins + MASK_TOLERANCE_SECONDS, begins + 1 - MASK_TOLERANCE_SECONDS])
            .astype(int)
            .clip(0, len(mask) - 1)
        )
        return (mask[covering].astype(np.int64) & bits == bits).all(0)
