"""The interface of a cleaning method: its training data, and the model that it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import nn

from denoise.data.base import SteppedData
from denoise.registry import Spec
from denoise.runtime.devices import CPU
from denoise.series.cleaning.diagnostics import CleaningDiagnostics
from denoise.series.cleaning.removal import RemovalConfig
from denoise.series.dsp.spectra import compute_periodogram, smooth_spectrum
from denoise.training.fit import fit
from denoise.training.model import Model


@dataclass(frozen=True)
class TrainingSet:
    """One channel's contiguous segments, longest first, with the other arguments of `learn_cleaner`."""

    segments: Sequence[np.ndarray]
    method: str = "auto"
    rate: float | None = None
    period: float | None = None
    noise_reference: Sequence[np.ndarray] = ()
    """Segments that hold only noise."""
    remove: RemovalConfig = field(default_factory=RemovalConfig)
    seed: int = 0
    effort: float = 1.0
    device: torch.device = CPU
    progress: bool = False

    def standardize(self) -> tuple[float, TrainingSet]:
        """Return the segments' standard deviation, and this set with zero means in units of it.

        Values are quantized far below the noise. Otherwise training would amplify rounding differences, which
        depend on the input's unit and offset, into visibly different results.
        """
        scale = float(np.concatenate([values - values.mean() for values in self.segments]).std()) or 1.0
        min_density = min(
            smooth_spectrum(compute_periodogram(segments[0] / scale), 0.1, 16).min()
            for segments in (self.segments, self.noise_reference)
            if segments
        )
        step = 2.0 ** np.floor(np.log2(max(np.sqrt(min_density) / 32, 1e-9)))

        def quantize(segments: Sequence[np.ndarray]) -> list[np.ndarray]:
            return [step * np.round((values - values.mean()) / (scale * step)) for values in segments]

        return scale, replace(
            self, segments=quantize(self.segments), noise_reference=quantize(self.noise_reference)
        )


@dataclass(frozen=True)
class MethodSummary:
    """A description of how a channel is cleaned, which checkpoints store."""

    method: str
    reason: str
    """Sentences that explain the choice of method."""
    periods: Sequence[float] = ()
    """The periods in samples of the cycles with several harmonics."""
    tones: Sequence[float] = ()
    """The frequencies of single lines, in cycles per sample."""


class ChannelCleaner(nn.Module):
    """The fitted model of one channel. Subclasses are registered kinds."""

    context: int
    """The number of samples that a chunk needs on each side."""
    summary: MethodSummary
    spec: Spec

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("_anchor", torch.empty(0), persistent=False)

    @property
    def device(self) -> torch.device:
        """The device on which the networks run, as set by `to`."""
        return self.get_buffer("_anchor").device

    def clean(self, values: np.ndarray, start: int) -> np.ndarray:
        """See `Cleaner.clean`."""
        raise NotImplementedError

    def clean_and_assess(
        self, values: np.ndarray, start: int
    ) -> tuple[np.ndarray, CleaningDiagnostics | None]:
        """Return the cleaned values, and diagnostics if the method computes them."""
        return self.clean(values, start), None


def train_model(
    model: Model, batches: SteppedData, data: TrainingSet, *, epochs: int, validate: bool
) -> None:
    """Fit `model` to `batches`, and leave it on `data.device`."""
    settings = {
        "accelerator": str(data.device),
        "max_epochs": epochs,
        "enable_progress_bar": data.progress,
        "limit_val_batches": float(validate),
    }
    fit(model, batches, settings)
    model.trainer = None  # releases the training data
    model.to(data.device)
