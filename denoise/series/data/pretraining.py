"""An unlimited stream of synthetic signals in synthetic noise, for pretraining the `Shrinker`."""

import numpy as np
import torch
from numpy.random import Generator
from scipy import fft

from denoise.data.base import Batch, Split, SteppedData
from denoise.series.sim.random_signals import (
    draw_drift,
    draw_log_uniform,
    draw_periodic_curve,
    draw_random_signal,
    draw_spectral_ripple,
    interpolate_spectrum,
)

LENGTHS = (768, 2048, 6144, 16_384, 16_384, 16_384, 24_576, 32_768)
"""The series lengths in samples, of which each batch draws one."""
DEFAULT_EPOCH_SIZE, HELD_OUT_SIZE = 16_384, 1024


class SyntheticSeriesDataModule(SteppedData):
    """Batches with the fields of `draw_example`. All series of a batch have the same length."""

    persistent_workers = True

    def size(self, split: Split) -> int:
        return (self.epoch_size or DEFAULT_EPOCH_SIZE) if split == "train" else HELD_OUT_SIZE

    def describe(self) -> str:
        return "Simulated: random signals in Gaussian and near-Gaussian noise of random colour."

    def load(self, split: Split, indices: np.ndarray, rng: Generator) -> Batch:
        length = int(rng.choice(LENGTHS))
        examples = [draw_example(rng, length) for _ in indices]
        return {
            key: torch.from_numpy(np.array([example[key] for example in examples], np.float32))
            for key in examples[0]
        }


def draw_example(rng: Generator, size: int) -> dict[str, np.ndarray]:
    """Return `noisy` and `truth`, each (size,), and the noise's `density` with its `psd_uncertainty`."""
    density = _draw_density(rng, size)
    psd_uncertainty = rng.choice([0, rng.uniform(0, 0.3), rng.uniform(0, 1)], p=[0.25, 0.45, 0.3])
    truth = draw_random_signal(rng, size)
    # The SNR refers to the total noise power or, below a spectral peak, to the floor.
    reference = np.median(density) ** (rng.random() * (rng.random() < 0.4))
    snr_db = rng.uniform(-5, 22) if rng.random() < 0.75 else rng.uniform(-20, 50)
    truth *= np.sqrt(reference) * 10 ** (snr_db / 20) * (rng.random() > 0.03)
    if rng.random() < 0.08:
        truth += draw_log_uniform(rng, 1, 1000) * draw_drift(rng, size)
    noisy = truth + _draw_noise(rng, size, density, psd_uncertainty)
    return {
        "noisy": noisy - noisy.mean(),
        "truth": truth - truth.mean(),
        "density": density,
        "psd_uncertainty": psd_uncertainty,
    }


def _draw_density(rng: Generator, size: int) -> np.ndarray:
    """Return a sensor's noise floor, sometimes with environmental peaks, normalized to a mean of 1."""

    def shape(frequency: np.ndarray) -> np.ndarray:
        density = np.ones(frequency.size)
        if rng.random() < 0.4:  # flicker
            density += (draw_log_uniform(rng, 2e-4, 0.1) / frequency) ** rng.uniform(0.6, 2)
        if rng.random() < 0.3:  # correlated or anticorrelated adjacent samples
            density *= np.abs(1 - rng.uniform(-0.7, 0.9) * np.exp(2j * np.pi * frequency)) ** rng.choice(
                [-2, 2]
            )
        if rng.random() < 0.35:
            density *= np.exp(
                rng.uniform(0, 1.5) * draw_spectral_ripple(rng, frequency, draw_log_uniform(rng, 0.5, 4))
            )
            for _ in range(rng.integers(3)):
                offset = np.log2(frequency / draw_log_uniform(rng, 3e-4, 0.4)) / draw_log_uniform(
                    rng, 0.1, 1.2
                )
                density *= 1 + draw_log_uniform(rng, 3, 1e5) / (1 + offset**2 / 4) ** rng.uniform(3, 8)
        if rng.random() < 0.4:  # the sensor's own low-pass
            density *= 1e-5 + 1 / (
                1 + (frequency / draw_log_uniform(rng, 0.08, 0.5)) ** draw_log_uniform(rng, 2, 16)
            )
        return density

    density = interpolate_spectrum(shape, size)
    return density / density.mean()


def _draw_noise(rng: Generator, size: int, density: np.ndarray, psd_uncertainty: float) -> np.ndarray:
    """Return noise whose PSD error, non-stationarity and kurtosis increase with `psd_uncertainty`."""
    innovations = rng.standard_normal(size)
    if psd_uncertainty and rng.random() < 0.5:
        innovations *= np.exp(
            0.3 * psd_uncertainty * draw_periodic_curve(rng, size, draw_log_uniform(rng, 200, 2 * size))
        )
    if psd_uncertainty and rng.random() < 0.3:
        innovations *= np.exp(min(psd_uncertainty, 0.3) * rng.standard_normal(size))
    innovations /= innovations.std()

    def draw_psd_error(frequency: np.ndarray) -> np.ndarray:
        few_cycles = 1 + 4 / np.sqrt(frequency * size + 3)
        smooth = 0.6 * rng.normal() + 0.6 * draw_spectral_ripple(rng, frequency, 3)
        return np.exp(
            psd_uncertainty * (smooth + 0.4 * few_cycles * draw_spectral_ripple(rng, frequency, 0.5))
        )

    return fft.irfft(
        fft.rfft(innovations) * np.sqrt(density * interpolate_spectrum(draw_psd_error, size)), size
    )
