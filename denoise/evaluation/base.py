"""What an evaluation module provides.

An experiment's `evaluation` key names a module with two functions:

- `assess(model, data) -> Assessment`, run once on the kept weights;
- `preview(model, data) -> Figure | None`, a figure of validation samples during training.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from denoise.data.base import Batch, Split, SteppedData
from denoise.runtime.devices import use_full_precision
from denoise.training.model import Model
from denoise.training.reports.page import Section

HELD_OUT: tuple[Split, ...] = ("val", "test")


@dataclass
class Assessment:
    metrics: dict[str, float]
    """Flat keys such as `test/auc`. `val/` plus the model's `monitor` must be among them."""
    sections: list[Section]


def prefixed(split: str, metrics: dict[str, float]) -> dict[str, float]:
    return {f"{split}/{name}": value for name, value in metrics.items()}


@torch.no_grad()
@use_full_precision()
def evaluate_split(model: Model, data: SteppedData, split: Split) -> dict[str, float]:
    """Return the model's metrics over `split`, computed in this process alone and in full precision."""
    return compute_metrics(model, map(model.predict_with_target, data.iterate_blocks(split, model.device)))


def compute_metrics(model: Model, outputs: Iterable[tuple[Tensor, Tensor]]) -> dict[str, float]:
    """Return the model's metrics of `(prediction, target)` batches, with no synchronization among ranks."""
    metrics = model.create_metrics()
    for prediction, target in outputs:
        for metric in metrics.values():
            metric.to(prediction.device).update(prediction, target)
    for metric in metrics.values():
        metric.distributed_available_fn = lambda: False
    return {name: metric.compute().item() for name, metric in metrics.items()}


def concatenate_batches(batches: Iterable[Mapping[str, Tensor]]) -> Batch:
    """Return the batches joined along their first axis, on the CPU."""
    parts = list(batches)
    return {key: torch.cat([part[key] for part in parts]).cpu() for key in parts[0]}
