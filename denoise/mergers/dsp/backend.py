"""Dispatch between NumPy and torch, so that one function serves the samplers and the networks."""

from types import ModuleType

import numpy as np
import scipy.fft
import torch
from torch import Tensor


def get_namespace(array: np.ndarray | Tensor) -> ModuleType:
    """Return the module that operates on `array`: `torch` or `numpy`."""
    return torch if isinstance(array, Tensor) else np


def get_fft_module(array: np.ndarray | Tensor) -> ModuleType:
    """Return the FFT module for `array`: `torch.fft` or `scipy.fft`."""
    return torch.fft if isinstance(array, Tensor) else scipy.fft


def compute_squared_magnitude[A: (np.ndarray, Tensor)](values: A) -> A:
    """Compute |values|² of a complex array. For a tensor, it avoids the square root that `abs` takes."""
    if isinstance(values, np.ndarray):
        return np.abs(values) ** 2
    real, imaginary = torch.view_as_real(values.resolve_conj()).square().unbind(-1)
    return real + imaginary
