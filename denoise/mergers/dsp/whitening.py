"""Whitening, in the frequency domain for short samples and as an FIR filter for long series.

Strain is about 1e-21. float32 holds it, and its amplitude spectral density (ASD, in 1/√Hz), but not their
squares, so powers are computed in float64 or after whitening.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy import fft
from scipy.signal import windows
from torch import Tensor

from denoise.mergers.constants import WHITENED_RATE_HZ
from denoise.mergers.dsp.backend import get_namespace
from denoise.mergers.dsp.tapers import compute_taper, get_tukey_window

WHITENING_BAND_HZ = (20.0, 500.0)
"""Default whitening band in Hz."""
WHITENED_BIN_COUNT = WHITENED_RATE_HZ + 1
"""Frequency bins of a whitened 2 s sample."""


def compute_whitening_gain[A: (np.ndarray, Tensor)](
    asd: A, duration: float, band: Sequence[float] = WHITENING_BAND_HZ
) -> A:
    """Compute the band-limited inverse of an ASD.

    Args:
        asd: Shape (..., bins), from 0 Hz in steps of `1 / duration`.
        duration: Length of the series to whiten, in seconds.
        band: In Hz: two inclusive edges, or the four corners of a tapered band (see `compute_taper`).

    Returns:
        `1 / asd` inside the band and 0 outside, in the shape of `asd`.
    """
    xp = get_namespace(asd)
    frequencies = xp.arange(asd.shape[-1], device=asd.device) / duration
    gain = xp.where((frequencies >= band[0]) & (frequencies <= band[-1]), 1 / asd, 0)
    return gain if len(band) == 2 else gain * compute_taper(frequencies, band)


def design_whitening_filter(gain: np.ndarray, rate: float) -> np.ndarray:
    """Truncate a whitening gain to a zero-phase FIR filter.

    Args:
        gain: A `compute_whitening_gain` of shape (bins,), from 0 Hz to `rate / 2`.
        rate: Sample rate in Hz.

    Returns:
        `2 * bins - 1` centered taps. Noise that they whiten over the full band has unit variance.
    """
    taps = fft.irfft(gain / np.sqrt(rate / 2))[np.arange(1 - len(gain), len(gain))]
    return taps * windows.tukey(len(taps), 0.5)


def whiten_samples(
    strain: Tensor, asd: Tensor, rate: float, bins: int, band: Sequence[float] = WHITENING_BAND_HZ
) -> Tensor:
    """Window and whiten short samples.

    Args:
        strain: Shape (..., detectors, samples).
        asd: In 1/√Hz, shape (detectors, samples // 2 + 1).
        rate: Sample rate of `strain` in Hz.
        bins: Number of frequency bins to keep.
        band: As in `compute_whitening_gain`.

    Returns:
        Spectra of shape (..., detectors, bins). In-band noise has a mean square of 1 before windowing.
    """
    sample_count = strain.shape[-1]
    gain = compute_whitening_gain(asd[..., :bins], sample_count / rate, band) * math.sqrt(
        2 / (rate * sample_count)
    )
    return compute_windowed_spectrum(strain)[..., :bins] * gain


def convert_to_series(whitened: Tensor) -> Tensor:
    """Convert whitened spectra (..., bins) to series (..., 2 × (bins − 1)), whose norm is the optimal SNR."""
    return torch.fft.irfft(whitened, norm="ortho")


def compute_windowed_spectrum(strain: Tensor) -> Tensor:
    """Compute the real FFT (..., samples // 2 + 1) of mean-subtracted, Tukey-windowed `strain`."""
    centered = strain - strain.mean(-1, keepdim=True)
    return torch.fft.rfft(centered.mul_(get_tukey_window(strain.shape[-1], strain.device)))
