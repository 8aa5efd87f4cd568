"""The filters' complex SNR series, and their power in coarse time bins, from which candidates are
selected."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from denoise.mergers.constants import WINDOW_SECONDS
from denoise.mergers.dsp.matched_filter import compute_sliding_max, compute_snr_series
from denoise.mergers.models.coherent.filters import FILTER_FREQUENCIES

SNR_SAMPLE_COUNT = len(FILTER_FREQUENCIES)
SNR_RATE_HZ = round(SNR_SAMPLE_COUNT / WINDOW_SECONDS)
"""Rate of the complex SNR series, which holds the filters' whole band, heterodyned to 0 Hz."""
SAMPLES_PER_TIME_BIN = 4
TIME_BIN_RATE_HZ = SNR_RATE_HZ // SAMPLES_PER_TIME_BIN
"""A time bin lasts 10.4 ms, so a merger reaches H1 and L1 in the same bin or in adjacent ones."""
MAX_POWER = 144.0
"""Louder transients are clipped to this squared SNR. It is far above Gaussian noise, and keeps the bank's
mismatch from outweighing the rest of the evidence.
"""
SIDELOBE_RADIUS_BINS = TIME_BIN_RATE_HZ
"""A loud transient excites other filters for about a second, and that whole interval is scaled equally."""


def apply_filters(spectra: Tensor, filters: Tensor) -> Tensor:
    """Return the complex SNR (..., bins), with a mean square of 2 in noise, of whitened `spectra` of unit
    noise power and conjugated unit-norm `filters`, both of shape (..., bins).
    """
    return compute_snr_series(spectra * math.sqrt(2), filters)


def compute_binned_power(snr: Tensor) -> Tensor:
    """Return the maximum squared `snr` (..., samples) in each time bin, shape (..., time bins)."""
    # On a CPU, NumPy's `abs` is three times as fast as any way that torch has.
    magnitude = torch.from_numpy(np.abs(snr.numpy())) if snr.is_cpu else snr.abs()
    return (
        functional.max_pool1d(magnitude.flatten(0, -2), SAMPLES_PER_TIME_BIN)
        .square_()
        .view(*snr.shape[:-1], -1)
    )


def compute_clipping_gain(peak_power: Tensor) -> Tensor:
    """Return the factor that clips the power to `MAX_POWER`, given the maximum over filters (..., time
    bins)."""
    return MAX_POWER / compute_sliding_max(peak_power, SIDELOBE_RADIUS_BINS, padded=True).clamp_min(MAX_POWER)
