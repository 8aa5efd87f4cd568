"""The denoising base class. Noise2Clean and Noise2Noise differ only in the targets that their data gives."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from denoise.registry import Spec, build_if_spec, register
from denoise.training.metrics import (
    SampleStatistic,
    compute_overlap,
    compute_root_mean,
    compute_squared_error,
)
from denoise.training.model import Model


@register("denoiser")
class Denoiser(Model):
    """Learns to map `batch["input"]` to `batch["target"]`, both (batch, 1, ...), by least squares.

    Its metrics are `rmse` and `median_overlap`.

    Args:
        network: Any module whose output has the shape of its input, or the spec of one.
    """

    monitor = "rmse"

    def __init__(self, network: nn.Module | Spec, **training: Any) -> None:
        super().__init__(**training)
        self.network: nn.Module = build_if_spec(network)
        self.fast_in_bfloat16 = getattr(self.network, "fast_in_bfloat16", False)

    def forward(self, noisy: Tensor) -> Tensor:
        return self.network(noisy)

    def predict_with_target(self, batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        return self.predict(batch), batch["target"]

    def loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        return functional.mse_loss(*self.predict_with_target(batch))

    def create_metrics(self) -> dict[str, Any]:
        return {
            "rmse": SampleStatistic(compute_squared_error, compute_root_mean),
            "median_overlap": SampleStatistic(compute_overlap, torch.median),
        }
