"""The base class of the models that classify a sample as a merger or noise."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from denoise.errors import DenoiseError
from denoise.mergers.metrics import compute_accuracy, compute_auc, compute_true_positive_rate
from denoise.training.metrics import SampleStatistic
from denoise.training.model import Model


class MergerClassifier(Model):
    """`forward` takes the output of `preprocess`, and returns the log-odds of a merger (batch,).

    Its metrics are `compute_auc`, `compute_accuracy` and `found_at_1pct`, the true positive rate at 1% false
    positives.
    """

    monitor = "auc"
    higher_is_better = True
    scoring_batch_size = 16

    def preprocess(self, strain: Tensor) -> Tensor:
        """Return the input of `forward` for raw strain (batch, detectors, 4096)."""
        return self.preprocessing(strain)

    def use_detectors(self, detectors: Sequence[str]) -> None:
        """Select the `detectors` of later inputs. Raise `DenoiseError` if the model does not support them."""
        if sorted(detectors) != sorted(self.preprocessing.detectors):
            raise DenoiseError(f"This model takes {','.join(self.preprocessing.detectors)} only.")

    def score(self, series: Tensor, asd: Tensor | None = None) -> Tensor:
        """Return the log-odds (batch,) as `forward` does. Subclasses may use the `asd` (detectors, bins), in
        1/√Hz, that whitened `series`.
        """
        return self(series)

    def loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        return functional.binary_cross_entropy_with_logits(self(batch["input"]).float(), batch["label"])

    def predict(self, batch: Mapping[str, Tensor]) -> Tensor:
        return self.score(batch["input"], batch.get("asd")).float()

    def predict_with_target(self, batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        return self.predict(batch), batch["label"]

    def create_metrics(self) -> dict[str, Any]:
        # torchmetrics' own pass logits through a sigmoid, which ties all confident scores in float32.
        statistics: dict[str, Any] = {
            "auc": compute_auc,
            "accuracy": compute_accuracy,
            "found_at_1pct": partial(compute_true_positive_rate, rate=0.01),
        }
        return {
            name: SampleStatistic(_pair_with_labels, partial(_reduce_pairs, each))
            for name, each in statistics.items()
        }


def _pair_with_labels(logits: Tensor, labels: Tensor) -> Tensor:
    return torch.stack([logits, labels], 1)


def _reduce_pairs(statistic: Callable[[np.ndarray, np.ndarray], float], pairs: Tensor) -> float:
    logits, labels = pairs.view(-1, 2).numpy().T
    return statistic(logits, labels.astype(bool))


def compute_weighted_cross_entropy(logits: Tensor, labels: Tensor, rarity: float) -> Tensor:
    """Return the mean of the binary cross-entropy and of one with `rarity` times as many negatives.

    The second term trains the tail of the false positives. The logits remain calibrated for equal priors.

    Args:
        logits: Log-odds of a merger, shape (batch,).
        labels: 1.0 for a merger and 0.0 for noise, shape (batch,).
        rarity: Prior odds of noise against a merger in the second term.
    """
    weights = labels + rarity * (1 - labels)
    rare = functional.binary_cross_entropy_with_logits(logits - math.log(rarity), labels, weights)
    return (functional.binary_cross_entropy_with_logits(logits, labels) + rare) / 2
