"""Matched filtering of whitened spectra."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from denoise.mergers.dsp.backend import compute_squared_magnitude, get_fft_module
from denoise.mergers.dsp.whitening import WHITENING_BAND_HZ, compute_whitening_gain

MIN_TEMPLATE_NORM = 1e-15
"""Lower bound on a template's norm, so that one without in-band power becomes zero and not NaN."""


def whiten_templates[A: (np.ndarray, Tensor)](templates: A, gain: A) -> tuple[A, A]:
    """Whiten templates for each detector, and scale them to unit norm.

    Args:
        templates: Complex spectra, shape (templates, bins).
        gain: Whitening gain, shape (detectors, bins). Any scale whose square fits the dtype is allowed.

    Returns:
        Complex spectra of shape (detectors, templates, bins), and their norms (detectors, templates) before
        scaling.
    """
    norms = (compute_squared_magnitude(templates) @ gain[..., None] ** 2) ** 0.5
    return templates * (gain[:, None] / norms.clip(MIN_TEMPLATE_NORM)), norms[..., 0]


def compute_snr_series[A: (np.ndarray, Tensor)](spectra: A, filters: A, sample_count: int | None = None) -> A:
    """Compute the complex matched-filter SNR as a function of circular time shift.

    If the bins start at a frequency f₀ above 0 Hz, the result is heterodyned by f₀, which changes only its
    phase.

    Args:
        spectra: Whitened data, shape (..., bins), in which noise has a mean square of 2 in each bin.
        filters: Complex conjugates of whitened unit-norm templates, broadcastable to `spectra`.
        sample_count: Time samples over the duration of the data, at least `bins` (the default).

    Returns:
        SNR of shape (..., sample_count). Its mean square in noise is 2.
    """
    return get_fft_module(spectra).ifft(filters * spectra, sample_count, norm="forward")


def compute_optimal_snr(
    spectrum: Tensor, asd: Tensor, duration: float, band: Sequence[float] = WHITENING_BAND_HZ
) -> Tensor:
    """Compute the optimal matched-filter SNR (...) of signals (..., bins) in strain/Hz.

    The other arguments are those of `compute_whitening_gain`.
    """
    whitened = torch.view_as_real(spectrum * compute_whitening_gain(asd, duration, band))
    return torch.linalg.vector_norm(whitened, dim=(-2, -1)) * math.sqrt(4 / duration)


def compute_sliding_max(values: Tensor, radius: int, *, padded: bool = False) -> Tensor:
    """Compute the maximum within `radius` indices on either side, along the last axis of `values`.

    The result is `2 * radius` shorter than `values`, unless it is `padded` to the same length.
    """
    if padded:
        values = functional.pad(values, (radius, radius), value=-math.inf)
    # Each pass doubles the width. On a CPU that is several times faster than `max_pool1d`.
    width = 1
    while shift := min(width, 2 * radius + 1 - width):
        values, width = torch.maximum(values[..., :-shift], values[..., shift:]), width + shift
    return values


def compute_coincident_power(
    power: Tensor, partner_power: Tensor, max_delay: int, partner_weight: float = 1.0
) -> Tensor:
    """Add to one detector's squared SNR the other detector's maximum within the light travel time.

    Args:
        power: Squared SNR of the reference detector, shape (..., times).
        partner_power: Squared SNR of the other detector, in the same shape.
        max_delay: Light travel time in indices of the last axis, at least 1.
        partner_weight: Factor on the other detector's maximum.

    Returns:
        The sums, shape (..., times − 2 × `max_delay`), from the index `max_delay` on.
    """
    partner_peak = compute_sliding_max(partner_power, max_delay)
    return torch.add(power[..., max_delay:-max_delay], partner_peak, alpha=partner_weight)
