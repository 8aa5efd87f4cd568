"""Application of the pretrained `Shrinker` to a series of any length."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy import fft

from denoise import checkpoint
from denoise.runtime.devices import use_mixed_precision
from denoise.series.dsp.dct import compute_dct, get_dct_frequencies, invert_dct
from denoise.series.dsp.periodic_extension import extend_smoothly
from denoise.series.dsp.spectra import NoiseSpectrum
from denoise.series.models.octaves import next_tree_length
from denoise.series.models.shrinker import Shrinker

WEIGHTS_PATH = Path(__file__).parents[2] / "weights/series.ckpt"
WINDOW_SAMPLES, OVERLAP_SAMPLES = 30_000, 2048
"""With its periodic extension, a window is as long as the longest training series."""
MIN_EXTENSION_FRACTION = 0.09
"""The minimum length of the periodic extension, as a fraction of the window."""
CROSSOVER_FREQUENCY = 1 / 2048
"""In cycles per sample. Below it, a long series is decimated and cleaned as a whole."""
DECIMATION = 64


class SignalEstimate(NamedTuple):
    values: np.ndarray
    error: float
    """The predicted mean squared error."""


def apply_shrinker(
    values: np.ndarray,
    noise: NoiseSpectrum,
    psd_uncertainty: float,
    device: torch.device,
    view_count: int = 1,
) -> SignalEstimate:
    """Return the network's estimate of the signal, with the mean of `values`.

    Args:
        values: The series, (samples,).
        noise: The noise PSD.
        psd_uncertainty: The uncertainty of the log PSD, from 0 to 1.
        view_count: The number of circular shifts and sign flips to average over.
    """
    if values.size <= WINDOW_SAMPLES:
        return _apply_to_window(values, noise, psd_uncertainty, device, view_count)
    count = int(np.ceil((values.size - OVERLAP_SAMPLES) / (WINDOW_SAMPLES - OVERLAP_SAMPLES)))
    fade = (
        np.minimum(
            1,
            np.minimum(np.arange(1, WINDOW_SAMPLES + 1), np.arange(WINDOW_SAMPLES, 0, -1)) / OVERLAP_SAMPLES,
        )
        ** 2
    )
    total, weight, errors = np.zeros(values.size), np.zeros(values.size), []
    for first in np.linspace(0, values.size - WINDOW_SAMPLES, count).astype(int):
        window = _apply_to_window(
            values[first : first + WINDOW_SAMPLES], noise, psd_uncertainty, device, view_count
        )
        total[first : first + WINDOW_SAMPLES] += fade * window.values
        weight[first : first + WINDOW_SAMPLES] += fade
        errors.append(window.error)
    return SignalEstimate(
        _replace_low_frequencies(total / weight, values, noise, psd_uncertainty, device),
        float(np.mean(errors)),
    )


def _replace_low_frequencies(
    estimate: np.ndarray,
    values: np.ndarray,
    noise: NoiseSpectrum,
    psd_uncertainty: float,
    device: torch.device,
) -> np.ndarray:
    """Return `estimate` with the band below the crossover taken from the decimated series."""
    coefficients, measured = compute_dct(estimate), compute_dct(values)
    count = coefficients.size // DECIMATION
    scaled_frequencies = np.array(noise.frequencies) * coefficients.size / count
    coarse = fft.idct(measured[:count], norm="ortho")
    low_band = apply_shrinker(
        coarse, NoiseSpectrum(scaled_frequencies.tolist(), noise.densities), psd_uncertainty, device
    ).values
    weight = np.clip(2 - 2 * get_dct_frequencies(coefficients)[:count] / CROSSOVER_FREQUENCY, 0, 1)
    coefficients[:count] += weight * (fft.dct(low_band, norm="ortho") - coefficients[:count])
    return invert_dct(coefficients, values.size)


@torch.no_grad()
def _apply_to_window(
    values: np.ndarray, noise: NoiseSpectrum, psd_uncertainty: float, device: torch.device, view_count: int
) -> SignalEstimate:
    length = next_tree_length(int(values.size * (1 + MIN_EXTENSION_FRACTION)) + 32)
    density = noise(fft.rfftfreq(length))
    extended, unit = extend_smoothly(values, length, density), np.sqrt(density.mean())
    extended = (extended - extended.mean()) / unit
    # This bit pattern changes the offset within the nodes of every octave.
    shifts, signs = np.arange(view_count) * 0b0101010101011, (-1.0) ** np.arange(view_count)[:, None]
    noisy = torch.tensor(signs * [np.roll(extended, shift) for shift in shifts], device=device).float()
    psd = torch.tensor(density / unit**2, device=device).float().expand(view_count, -1)
    with use_mixed_precision(device, Shrinker.fast_in_bfloat16):
        result = _load_network(device)(noisy, psd, torch.full((view_count,), psd_uncertainty, device=device))
    residuals = signs * (noisy - result.estimate).cpu().numpy()
    removed = np.mean(
        [np.roll(residual, -shift) for residual, shift in zip(residuals, shifts, strict=True)], axis=0
    )
    removed = removed[: values.size]
    return SignalEstimate(
        values - unit * (removed - removed.mean()), unit**2 * result.compute_mse().mean().item()
    )


@cache
def _load_network(device: torch.device) -> Shrinker:
    with torch.random.fork_rng(devices=[]):  # weight initialization must not advance the random state
        network = checkpoint.load(WEIGHTS_PATH)
    assert isinstance(network, Shrinker)
    return network.to(device)
