"""The torchmetrics class behind metrics that need every sample at once, such as medians and ranks."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat


class SampleStatistic(Metric):
    """Collects one row of values for each sample, over batches and ranks, and reduces them all at the end.

    Args:
        measure: From `(prediction, target)`, both (batch, ...), to values (batch, ...).
        reduce: From the flatten_settings values of all samples, in float32 on the CPU, to the metric.
    """

    full_state_update = False
    values: list[Tensor]

    def __init__(
        self, measure: Callable[[Tensor, Tensor], Tensor], reduce: Callable[[Tensor], Tensor | float]
    ) -> None:
        super().__init__()
        self.measure, self.reduce = measure, reduce
        self.add_state("values", [], dist_reduce_fx="cat")

    def update(self, prediction: Tensor, target: Tensor) -> None:
        # Flat, because a rank with no samples contributes a one-dimensional empty tensor to the gather.
        self.values.append(self.measure(prediction, target).float().flatten())

    def compute(self) -> Tensor:
        return torch.as_tensor(self.reduce(dim_zero_cat(self.values).cpu()), dtype=torch.float64)


def compute_squared_error(prediction: Tensor, target: Tensor) -> Tensor:
    """Return each sample's mean squared error (batch,)."""
    return (prediction - target).square().flatten(1).mean(1)


def compute_overlap(prediction: Tensor, target: Tensor) -> Tensor:
    """Return each sample's cosine similarity (batch,), with no shift in time or phase."""
    return functional.cosine_similarity(prediction.flatten(1), target.flatten(1))


def compute_root_mean(values: Tensor) -> Tensor:
    return values.double().mean().sqrt()
