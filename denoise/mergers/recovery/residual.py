"""An excess-power test of the residual against Gaussian noise."""

from itertools import pairwise

import numpy as np
from scipy import fft, special

from denoise.mergers.recovery.segment import SAMPLE_RATE_HZ

TILE_SAMPLES = SAMPLE_RATE_HZ // 8
"""Duration of a time-frequency tile."""
TILE_EDGES_HZ = (24, 64, 128, 256, 512, 1000)
"""Frequency edges of the tiles."""
SIGNIFICANCE_LEVEL = 0.01
"""A residual with a lower p-value is reported as inconsistent with noise."""


def compute_noise_p_value(residual: np.ndarray, band: tuple[float, float]) -> float:
    """Return the probability that Gaussian noise has a tile as loud as the loudest in `residual`.

    Tiles are 1/8 s by about one octave. Their powers are independent χ² variables.

    Args:
        residual: Whitened series at `SAMPLE_RATE_HZ`, shape (samples,).
        band: Its frequency range in Hz.
    """
    blocks = residual[len(residual) % TILE_SAMPLES :].reshape(-1, TILE_SAMPLES)
    power = 2 * np.abs(fft.rfft(blocks, norm="ortho")) ** 2
    edges = np.unique(
        np.searchsorted(fft.rfftfreq(TILE_SAMPLES, 1 / SAMPLE_RATE_HZ), np.clip(TILE_EDGES_HZ, *band))
    )
    p_values = np.array(
        [special.chdtrc(2 * (high - low), power[:, low:high].sum(1)) for low, high in pairwise(edges)]
    )
    return float(-np.expm1(p_values.size * np.log1p(-p_values.min())))
