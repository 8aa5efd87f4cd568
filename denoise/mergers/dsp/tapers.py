"""Raised-cosine tapers, for band edges and for fades in time."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from scipy.signal import windows
from torch import Tensor

from denoise.mergers.dsp.backend import get_namespace

TUKEY_ALPHA = 0.2
"""Tapered fraction of the window that is applied to short samples."""


def compute_taper[A: (np.ndarray, Tensor)](positions: A, corners: Sequence[float] = (0, 1)) -> A:
    """Evaluate a taper with sin² edges.

    Args:
        positions: Frequencies or times, of any shape.
        corners: In the unit of `positions`. With two, the taper is 0 up to the first and 1 beyond the second;
            in descending order they give a falling edge. With four, it rises between the first two and falls
            between the last two.

    Returns:
        Values from 0 to 1, in the shape of `positions`.
    """
    xp = get_namespace(positions)
    ramp = (positions - corners[0]) / (corners[1] - corners[0])
    if len(corners) == 4:
        ramp = xp.minimum(ramp, (corners[3] - positions) / (corners[3] - corners[2]))
    return xp.sin(math.pi / 2 * ramp.clip(0, 1)) ** 2


@cache
def get_tukey_window(sample_count: int, device: torch.device) -> Tensor:
    """Return the cached float32 Tukey window (`sample_count`,) of short samples, on `device`."""
    with torch.inference_mode(False):
        return torch.from_numpy(windows.tukey(sample_count, TUKEY_ALPHA)).float().to(device)
