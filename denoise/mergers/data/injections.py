"""Simulated mergers in simulated or recorded noise, as a source of samples."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from denoise.data.base import SPLITS, Batch, Split
from denoise.errors import DenoiseError
from denoise.mergers.constants import DETECTORS, G2NET_RATE_HZ, G2NET_SAMPLES, get_detector_indices
from denoise.mergers.data.g2net import FILES_PER_BATCH, G2NetDataset
from denoise.mergers.dsp.spectrum import estimate_mean_asd
from denoise.mergers.sim.detectors import DESIGN_CURVES, NOISE_SEGMENT_SAMPLES, get_design_asd
from denoise.mergers.sim.injection import draw_sources, synthesize_signals
from denoise.mergers.sim.populations import PopulationSpec, get_population
from denoise.mergers.sim.waveforms import get_waveform_bank
from denoise.runtime.devices import CPU

PSD_BATCH_COUNT = 8
Draw = dict[str, Any]
"""The random parameters of a simulated batch. They are small, and any device can synthesize the batch."""


def draw_seed(rng: np.random.Generator) -> int:
    """Draw a seed for a `torch.Generator`."""
    return int(rng.integers(2**63))


class DesignNoise:
    """Gaussian noise on PyCBC's design curves, generated anew for each batch."""

    fingerprint = None

    def draw_noise(
        self, split: Split, count: int, detectors: Sequence[str], rng: np.random.Generator
    ) -> Tensor:
        """Return strain (count, detectors, 4096) on the CPU."""
        return self.synthesize(draw_seed(rng), count, detectors, CPU)

    def synthesize(self, seed: int, count: int, detectors: Sequence[str], device: torch.device) -> Tensor:
        """Return strain (count, detectors, 4096), cut from longer segments so that it is not periodic."""
        amplitude, windows_per_segment = (
            _get_noise_amplitude(tuple(detectors), device),
            NOISE_SEGMENT_SAMPLES // G2NET_SAMPLES,
        )
        generator = torch.Generator(device).manual_seed(seed)
        parts = torch.randn(
            -(-count // windows_per_segment), *amplitude.shape, 2, generator=generator, device=device
        )
        segments = torch.fft.irfft(torch.view_as_complex(parts).mul_(amplitude))
        return (
            segments.unflatten(-1, (windows_per_segment, G2NET_SAMPLES)).transpose(1, 2).flatten(0, 1)[:count]
        )

    @cached_property
    def asd(self) -> Tensor:
        """The ASDs (3, 2049) in 1/√Hz. They are estimated as for files, so they include the window's
        leakage."""
        rng = np.random.default_rng(4)
        return estimate_mean_asd(
            (self.draw_noise("train", FILES_PER_BATCH, DETECTORS, rng) for _ in range(PSD_BATCH_COUNT)),
            G2NET_RATE_HZ,
        )

    def describe_noise(self) -> str:
        return "simulated Gaussian noise"


@cache
def _get_noise_amplitude(detectors: tuple[str, ...], device: torch.device) -> Tensor:
    curves = torch.stack([get_design_asd(DESIGN_CURVES[row]) for row in get_detector_indices(detectors)])
    return (curves * (G2NET_RATE_HZ * NOISE_SEGMENT_SAMPLES / 4) ** 0.5).to(device)


class Injections:
    """Simulated mergers in noise. Sky position, SNR, time and noise are drawn anew for each batch.

    Args:
        background: Source of the noise.
        population: A population's name or settings.
        approximant: Name of a LALSimulation model.
        signals: Number of waveforms in each split. Each split has its own.
        with_negatives: Whether every other sample is noise only.
    """

    fixed = False

    def __init__(
        self,
        background: DesignNoise | G2NetDataset,
        population: PopulationSpec,
        approximant: str,
        signals: Mapping[str, int],
        with_negatives: bool,
    ) -> None:
        if min(signals.values()) < 1:
            raise DenoiseError("Each of `data.signals` must be at least 1.")
        self.background, self.population_name, self.approximant = background, population, approximant
        self.population = get_population(population)
        self.signals, self.samples_per_signal = signals, 1 + with_negatives
        self.loudness = 1.0
        """Factor on the population's SNR."""

    @property
    def asd(self) -> Tensor:
        return self.background.asd

    @property
    def fingerprint(self) -> str | None:
        return self.background.fingerprint

    def size(self, split: Split) -> int:
        return self.signals[split] * self.samples_per_signal

    def load(
        self, split: Split, indices: np.ndarray, detectors: Sequence[str], rng: np.random.Generator
    ) -> Batch:
        """Return `strain`, `label` and the ground truth: `signal`, `snr` and `merger_time`, all 0 in
        negatives.
        """
        return self.synthesize(self.draw(split, indices, detectors, rng), detectors)

    def draw(
        self, split: Split, indices: np.ndarray, detectors: Sequence[str], rng: np.random.Generator
    ) -> Draw:
        """Make the random choices of `load`, and read any recorded noise."""
        positive = indices % self.samples_per_signal == 0
        draw = self.draw_mergers(split, indices, positive, self.asd, rng)
        if isinstance(self.background, DesignNoise):
            draw["noise"] = draw_seed(rng)
        else:
            draw["noise"] = self.background.draw_noise(split, len(indices), detectors, rng)
        return draw | {"label": torch.from_numpy(positive).float()}

    def synthesize(self, draw: Draw, detectors: Sequence[str]) -> Batch:
        """Return the batch of `load`, on the device of `draw`."""
        label, noise = draw["label"], draw["noise"]
        if isinstance(self.background, DesignNoise):
            noise = self.background.synthesize(noise, len(label), detectors, label.device)
        truth = self.synthesize_mergers(draw, detectors)
        return {"strain": noise.add_(truth["signal"]), "label": label, **truth}

    def draw_mergers(
        self, split: Split, indices: np.ndarray, present: np.ndarray, asd: Tensor, rng: np.random.Generator
    ) -> Draw:
        """Draw a merger for each sample marked `present`, with its SNR set against all three ASDs."""
        rows = np.flatnonzero(present)
        # An FFT cannot be empty, so a batch of negatives draws one signal and drops it.
        waveforms = self.banks[split][indices[rows if rows.size else [0]] // self.samples_per_signal]
        sources = draw_sources(waveforms, self.population, asd, self.loudness, rng)
        return {"sources": sources, "rows": torch.from_numpy(rows), "sample_count": len(indices)}

    def synthesize_mergers(self, draw: Draw, detectors: Sequence[str]) -> Batch:
        """Return `signal`, `snr` and `merger_time` of each sample, all 0 where there is no merger."""
        rows, count = draw["rows"], draw["sample_count"]
        return {
            name: values.new_zeros(count, *values.shape[1:]).index_copy_(0, rows, values[: len(rows)])
            for name, values in synthesize_signals(draw["sources"], self.population, detectors).items()
        }

    @cached_property
    def banks(self) -> dict[Split, np.ndarray]:
        return {
            split: get_waveform_bank(self.population_name, self.approximant, self.signals[split], stream)
            for stream, split in enumerate(SPLITS)
        }

    def describe(self, noise: str | None = None) -> str:
        """Describe the data for reports. `noise` replaces the description of `background`."""
        name = self.population_name
        population = f"the {name} population" if isinstance(name, str) else f"the population {name}"
        noise = noise or self.background.describe_noise()
        return (
            f"Simulated data: {self.approximant} mergers of {population} in "
            f"{noise}. {self.signals['train']:,} training waveforms, drawn afresh "
            f"each step; {self.size('val'):,} val and {self.size('test'):,} test samples."
        )
