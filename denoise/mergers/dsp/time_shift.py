"""Time shifts in the frequency domain."""

import math

import numpy as np
import torch
from torch import Tensor


def compute_delay_phasors[A: (np.ndarray, Tensor)](
    frequencies: A, delay_seconds: A | float, *, double: bool = False
) -> A:
    """Compute exp(−2πi f t), the factors that delay a spectrum by t seconds.

    Whole cycles are removed in the precision of the inputs, so float64 inputs stay accurate for long delays.

    Args:
        frequencies: Frequencies in Hz, shape (bins,).
        delay_seconds: Delays of any shape (...). A negative delay advances the signal.
        double: Keep the precision of the inputs. By default the sine and cosine are evaluated in float32,
            which is ten times faster.

    Returns:
        Complex factors of shape (..., bins), complex64 by default.
    """
    cycles = frequencies * (
        delay_seconds if isinstance(delay_seconds, int | float) else delay_seconds[..., None]
    )
    angle = -2 * math.pi * (cycles - cycles.round())
    if isinstance(frequencies, np.ndarray):
        angle = angle if double else np.asarray(angle, np.float32)
        return np.cos(angle) + 1j * np.sin(angle)
    angle = angle if double else angle.float()
    return torch.complex(angle.cos(), angle.sin())
