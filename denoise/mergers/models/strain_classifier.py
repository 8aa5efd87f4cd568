"""A wrapper that trains any network on whitened strain, for use by `predict` and `scan`."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from denoise.errors import DenoiseError
from denoise.mergers.dsp.whitening import WHITENED_BIN_COUNT, convert_to_series
from denoise.mergers.models.classifier import MergerClassifier, compute_weighted_cross_entropy
from denoise.mergers.models.coherent.filters import FILTER_BINS
from denoise.registry import Spec, build_if_spec, register
from denoise.training.model import Model


@register("strain_classifier")
class StrainClassifier(MergerClassifier):
    """Adds training, scoring and scanning to `network`.

    Args:
        network: A module, or the spec of one, from whitened series (batch, detectors, 2048) at 1024 Hz,
            of 20 to 404 Hz, to the log-odds of a merger, (batch,) or (batch, 1).
        rarity: See `compute_weighted_cross_entropy`.
    """

    scoring_batch_size = 128

    def __init__(self, network: nn.Module | Spec, rarity: float = 1.0, **training: Any) -> None:
        super().__init__(**training)
        self.network: nn.Module = build_if_spec(network)
        self.rarity, self.fast_in_bfloat16 = rarity, getattr(self.network, "fast_in_bfloat16", False)

    def attach(self, stage: str, earlier: Model) -> None:
        if not isinstance(earlier, StrainClassifier):
            raise DenoiseError(f"`{stage}.checkpoint` is a {earlier.spec['kind']}, not a strain_classifier.")
        self.initialize_weights()
        self.network = earlier.network
        self.update_arguments(network=earlier.spec["network"])
        self.provenance[stage] = earlier.provenance

    def forward(self, series: Tensor) -> Tensor:
        # Kaggle's samples, the simulation and scanned strain differ outside this band.
        in_band = torch.fft.rfft(series.float(), norm="ortho")[..., FILTER_BINS]
        logits = self.network(
            convert_to_series(
                nn.functional.pad(in_band, (FILTER_BINS.start, WHITENED_BIN_COUNT - FILTER_BINS.stop))
            )
        )
        if logits.numel() != series.shape[0]:
            raise DenoiseError(
                f"The network {type(self.network).__name__} must give one score a sample, and gave the "
                f"shape {tuple(logits.shape)} for {len(series)} samples."
            )
        return logits.float().flatten()

    def loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        return compute_weighted_cross_entropy(self(batch["input"]), batch["label"], self.rarity)
