"""The orthonormal DCT-II along the last axis, with symmetric padding to a fast FFT length."""

import numpy as np
from scipy import fft


def compute_dct(values: np.ndarray) -> np.ndarray:
    """Return the (..., coefficients) DCT of (..., samples) `values`."""
    size = values.shape[-1]
    padding = [(0, 0)] * (values.ndim - 1) + [(0, fft.next_fast_len(size, real=True) - size)]
    return fft.dct(np.pad(values, padding, "symmetric"), norm="ortho")


def invert_dct(coefficients: np.ndarray, size: int) -> np.ndarray:
    """Return the first `size` samples of the inverse of `compute_dct`."""
    return fft.idct(coefficients, norm="ortho")[..., :size]


def get_dct_frequencies(coefficients: np.ndarray) -> np.ndarray:
    """Return the frequency of each DCT coefficient, in cycles per sample."""
    return np.arange(coefficients.shape[-1]) / (2 * coefficients.shape[-1])
