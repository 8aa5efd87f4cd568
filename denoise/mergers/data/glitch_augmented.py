"""Training windows for `scan`: whitened noise on varied curves, with glitches, gaps and restricted bands."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from denoise.data.base import Batch, Split
from denoise.mergers.constants import G2NET_RATE_HZ, WHITENED_RATE_HZ, WINDOW_SECONDS
from denoise.mergers.data.injections import Draw, Injections, draw_seed
from denoise.mergers.data.recorded_noise import RecordedNoise
from denoise.mergers.data.strain import StrainData
from denoise.mergers.data.whitened import WhitenedStrain
from denoise.mergers.dsp.whitening import (
    WHITENED_BIN_COUNT,
    compute_whitening_gain,
    convert_to_series,
    whiten_samples,
)
from denoise.mergers.sim.glitches import draw_glitch
from denoise.mergers.sim.observing_runs import draw_asd
from denoise.mergers.sim.populations import PopulationSpec

GLITCH_PROBABILITY_NEGATIVE, GLITCH_PROBABILITY_POSITIVE = 0.35, 0.03
"""Probability of a glitch in each detector, in samples without and with a merger."""
GLITCH_IN_WINDOW_FRACTION = 0.7
"""Fraction of glitches within the searched merger times. The others excite the filters' sidelobes."""
LOUD_FRACTION, MAX_SNR_FACTOR = 0.15, 150.0
LEVEL_ERROR = 0.02
"""Relative error of the whitened noise level that PSD estimation causes."""
TRUNCATED_FRACTION = 0.04
"""Fraction of windows that extend past the start or the end of their data."""
FILTERED_FRACTION, HIGHPASS_RANGE_HZ, LOWPASS_RANGE_HZ = 0.1, (20, 45), (220, 420)
"""Fraction of batches that simulate band-passed input, and the ranges of their band edges."""
TIME_SECONDS = np.arange(int(WINDOW_SECONDS * WHITENED_RATE_HZ)) / WHITENED_RATE_HZ


def _synthesize_white_noise(seed: int, shape: tuple[int, int], device: torch.device) -> Tensor:
    """Return whitened Gaussian noise (*shape, 2048), each series with its own error in level."""
    generator = torch.Generator(device).manual_seed(seed)
    level = 1 + LEVEL_ERROR * torch.randn(*shape, 1, generator=generator, device=device)
    return torch.randn(*shape, len(TIME_SECONDS), generator=generator, device=device).mul_(level)


class GlitchAugmentedDataModule(StrainData):
    """Provides whitened `input` and `signal`, the batch's own `asd`, and `label`, `snr` and `merger_time`.

    Args:
        root: Strain in any form that `scan` reads, to inject into; `None` for Gaussian noise, on a new noise
            curve for each batch.
        muted_share: The fraction of negatives that hold a merger in one detector alone.
    """

    default_preprocessing = WhitenedStrain.default_preprocessing
    source: Injections

    def __init__(
        self,
        root: str | Sequence[str] | None = None,
        muted_share: float = 0.08,
        population: PopulationSpec = "detectable",
        **strain: Any,
    ) -> None:
        super().__init__(population=population, **strain)
        self.recorded_noise = None if root is None else RecordedNoise(root)
        self.muted_share = muted_share

    def draw(self, split: Split, indices: np.ndarray, rng: np.random.Generator) -> Draw:
        count, positive = len(indices), indices % 2 == 0
        noise: Tensor | int
        if self.recorded_noise:
            noise, full_asd = self.recorded_noise.draw_noise(split, count, self.detectors, rng)
        else:
            noise, full_asd = draw_seed(rng), draw_asd(rng)
        asd = full_asd[self.rows]
        muted = ~positive & (rng.random(count) < self.muted_share)
        mergers = self.source.draw_mergers(split, indices, positive | muted, full_asd, rng)
        loud_factor = (1 + rng.pareto(0.7, count)).clip(max=MAX_SNR_FACTOR)
        snr_factor = np.where(rng.random(count) < LOUD_FRACTION, loud_factor, 1).astype(np.float32)
        if rng.random() < FILTERED_FRACTION:
            frequency = torch.arange(asd.shape[1]) / WINDOW_SECONDS
            in_band = (frequency > rng.uniform(*HIGHPASS_RANGE_HZ)) & (
                frequency < rng.uniform(*LOWPASS_RANGE_HZ)
            )
            asd = asd.where(in_band, torch.inf)
        glitch_rows, glitches = self._draw_glitches(asd, positive, rng)
        arrays = {
            "label": positive.astype(np.float32),
            "muted": muted,
            "snr_factor": snr_factor,
            "glitch_rows": glitch_rows,
            "glitches": glitches,
            "missing": self._draw_missing_samples(count, rng),
        }
        return (
            mergers
            | {"noise": noise, "asd": asd}
            | {key: torch.from_numpy(each) for key, each in arrays.items()}
        )

    def synthesize(self, draw: Draw) -> Batch:
        label, asd, snr_factor, series = draw["label"], draw["asd"], draw["snr_factor"], draw["noise"]
        if not self.recorded_noise:
            series = _synthesize_white_noise(series, (len(label), len(self.detectors)), label.device)
        truth = self.source.synthesize_mergers(draw, self.detectors)
        signal = convert_to_series(whiten_samples(truth["signal"], asd, G2NET_RATE_HZ, WHITENED_BIN_COUNT))
        signal *= snr_factor[:, None, None]

        # A muted merger remains only in the louder of H1 and L1.
        loudest = signal[:, :2].norm(dim=2).argmax(1, keepdim=True)
        is_loudest = loudest == torch.arange(len(self.detectors), device=label.device)
        series.addcmul_(signal, (label[:, None] + (is_loudest & draw["muted"][:, None]))[..., None])
        signal *= label[:, None, None]
        series.view(-1, len(TIME_SECONDS)).index_add_(0, draw["glitch_rows"], draw["glitches"])
        for values in series, signal:
            values.masked_fill_(draw["missing"][:, None], 0)
        parameters = {"snr": truth["snr"] * snr_factor * label, "merger_time": truth["merger_time"] * label}
        return {"input": series, "signal": signal, "asd": asd, "label": label, **parameters}

    def get_provenance(self) -> dict[str, Any]:
        # `scan` accepts only models that store this.
        return super().get_provenance() | {"scan_window": list(self.source.population.merger_times)}

    def describe(self) -> str:
        mergers = self.source.describe(self.recorded_noise.describe_noise() if self.recorded_noise else None)
        return f"{mergers} Noise curves vary, and simulated glitches are added."

    def fingerprint(self) -> str | None:
        return self.recorded_noise.fingerprint if self.recorded_noise else None

    def _draw_glitches(
        self, asd: Tensor, positive: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return flat (sample, detector) indices (n,), and their whitened glitches (n, 2048)."""
        gain = (compute_whitening_gain(asd, WINDOW_SECONDS) * asd.min())[:, :WHITENED_BIN_COUNT].numpy()
        probability = np.where(positive, GLITCH_PROBABILITY_POSITIVE, GLITCH_PROBABILITY_NEGATIVE)
        rows = np.flatnonzero(rng.random((len(positive), len(asd))) < probability[:, None])
        glitches = np.empty((len(rows), len(TIME_SECONDS)), np.float32)
        for glitch, row in zip(glitches, rows, strict=True):
            in_window = rng.random() < GLITCH_IN_WINDOW_FRACTION
            span = self.source.population.merger_times if in_window else (0, WINDOW_SECONDS)
            glitch[:] = draw_glitch(TIME_SECONDS - rng.uniform(*span), gain[row % len(asd)], rng)
        return rows, glitches

    def _draw_missing_samples(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return a mask (count, 2048) of the samples that lie outside the recorded data."""
        first, last = self.source.population.merger_times
        missing = np.zeros((count, len(TIME_SECONDS)), bool)
        for sample in np.flatnonzero(rng.random(count) < TRUNCATED_FRACTION):
            before, after = rng.uniform(0, first - 0.1), rng.uniform(last + 0.03, WINDOW_SECONDS)
            missing[sample] = before > TIME_SECONDS if rng.random() < 0.7 else after < TIME_SECONDS
        return missing
