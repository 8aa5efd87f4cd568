"""The base class of the phase-coherent networks: detector selection and waveform reconstruction."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from denoise.errors import DenoiseError
from denoise.mergers.constants import DETECTORS
from denoise.mergers.models.classifier import MergerClassifier
from denoise.mergers.models.coherent.filters import FILTER_BINS
from denoise.mergers.models.coherent.local_fit import LocalFit
from denoise.training.model import Model

LAYER_SIZES = ("filters", "beams", "hidden", "fit_filters", "fit_beams")
ENERGY_OFFSET = 25.0
"""Added to a signal's squared SNR when normalizing its error, so that loud and faint signals weigh alike."""


class Ranking(NamedTuple):
    """The detection result of each sample."""

    logit: Tensor
    """Log-odds of a merger, shape (batch,)."""
    merger_time: Tensor
    """Arrival time at H1 in seconds from the start of the sample, given a merger. Shape (batch,)."""
    snr: Tensor
    """SNR of the best filter in H1 and in L1, shape (batch, 2)."""


class WaveformNetwork(MergerClassifier):
    """Estimates a score, the merger time and each detector's waveform from whitened H1, L1 and optionally V1.

    `series` arguments have shape (batch, detectors, 2048), or are the corresponding spectra. `asd` arguments
    are the ASDs (detectors, bins) in 1/√Hz that whitened them, by default the stored ones.

    Args:
        waveform_weight: Weight of the waveform loss relative to the detection loss. It needs simulated
            signals.
    """

    local_fit: LocalFit
    window: tuple[float, float]
    """The merger times that are searched, in seconds into the sample."""

    def __init__(self, waveform_weight: float, **training: Any) -> None:
        super().__init__(**training)
        self.waveform_weight = waveform_weight

    def detect(self, series: Tensor, asd: Tensor | None = None) -> Ranking:
        """Return the log-odds, the merger time and the SNR of each sample in `series`."""
        raise NotImplementedError

    def use_detectors(self, detectors: Sequence[str]) -> None:
        if sorted(detectors) not in (list(DETECTORS[:2]), self.preprocessing.detectors):
            raise DenoiseError(f"This model takes H1,L1 or {','.join(self.preprocessing.detectors)}.")
        self.preprocessing.keep_first_detectors(len(detectors))

    def preprocess(self, strain: Tensor) -> Tensor:
        return self.preprocessing.compute_spectrum(strain)

    def forward(self, series: Tensor) -> Tensor:
        return self.detect(series).logit

    def score(self, series: Tensor, asd: Tensor | None = None) -> Tensor:
        return self.detect(series, asd).logit

    def estimate_waveform(self, series: Tensor, merger_time: Tensor, asd: Tensor | None = None) -> Tensor:
        """Return the posterior mean whitened signal (batch, detectors, 2048), given a merger at `merger_time`
        (batch,), in seconds.
        """
        with torch.autocast(series.device.type, enabled=False):
            return self.local_fit(*self._prepare_spectra(series, asd), merger_time)

    def denoise(self, series: Tensor, ranking: Ranking, asd: Tensor | None = None) -> Tensor:
        """Return the waveform (batch, detectors, 2048) times the merger probability. It is near zero for
        noise.
        """
        return ranking.logit.sigmoid()[:, None, None] * self.estimate_waveform(
            series, ranking.merger_time, asd
        )

    def _adopt_layers(self, stage: str, earlier: Model, layers: Sequence[str]) -> None:
        """Take the attributes named in `layers` from the pretrained `earlier`, with their sizes."""
        if not isinstance(earlier, type(self)):
            raise DenoiseError(
                f"`{stage}.checkpoint` is a {earlier.spec['kind']}, not a {self.spec['kind']} network."
            )
        self.initialize_weights()
        for name in layers:
            setattr(self, name, getattr(earlier, name))
        self.update_arguments(**{size: earlier.spec[size] for size in LAYER_SIZES})
        self.provenance[stage] = earlier.provenance

    def training_step(self, batch: Mapping[str, Tensor], batch_idx: int = 0) -> Tensor:
        """Drop V1 in every other step, so that one set of weights serves both detector networks."""
        if (batch_idx + self.current_epoch) % 2:
            batch = {
                key: value[:, :2] if key in ("input", "signal") else value for key, value in batch.items()
            }
        return super().training_step(batch, batch_idx)

    def _compute_waveform_loss(
        self, batch: Mapping[str, Tensor], fitted: Tensor, merger_time: Tensor
    ) -> Tensor:
        """Return the waveform loss of the samples at the indices `fitted`. `merger_time` has all samples'
        estimates.
        """
        if "signal" not in batch or self.waveform_weight == 0:
            return 0 * torch.stack([weight.sum() for weight in self.local_fit.parameters()]).sum()  # for DDP
        series, signal = batch["input"][fitted], batch["signal"][fitted]
        error = (
            (self.estimate_waveform(series, merger_time[fitted], batch.get("asd")) - signal)
            .square()
            .sum((1, 2))
        )
        return self.waveform_weight * (error / (ENERGY_OFFSET + signal.square().sum((1, 2)))).mean()

    def _prepare_spectra(self, series: Tensor, asd: Tensor | None) -> tuple[Tensor, Tensor]:
        if tuple(self.preprocessing.detectors) not in (DETECTORS[:2], DETECTORS):
            raise DenoiseError(
                "The coherent network takes the detectors [H1,L1] or [H1,L1,V1], in that order."
            )
        asd = self.preprocessing.asd if asd is None else asd
        spectra = series if series.is_complex() else torch.fft.rfft(series, norm="ortho")
        return spectra[..., FILTER_BINS], asd[: series.shape[1]]
