"""Inpainting of gated strain (Zackay et al. 2021)."""

import numpy as np
from scipy import linalg, signal

REGULARIZATION = 1e-9
"""Relative increase of the system's diagonal. The filter is band-limited, so the system is singular."""


def inpaint(whitened: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Subtract the least-squares fit of any strain inside a gate, including the filter's ringing.

    Args:
        whitened: Whitened samples that span the gate and `len(taps) // 2` samples on each side.
        taps: The centered whitening filter.

    Returns:
        The residual, in the shape of `whitened`.
    """
    overwhitened = signal.fftconvolve(whitened, taps[::-1], "valid")
    autocorrelation = signal.fftconvolve(taps, taps[::-1])[len(taps) - 1 :][: len(overwhitened)]
    autocorrelation[0] *= 1 + REGULARIZATION
    return whitened - signal.fftconvolve(linalg.solve_toeplitz(autocorrelation, overwhitened), taps)
