"""Evaluation of any merger classifier."""

from collections.abc import Mapping

import numpy as np
import torch
from matplotlib.figure import Figure

from denoise.data.base import Batch, Split
from denoise.evaluation.base import HELD_OUT, Assessment, compute_metrics, concatenate_batches, prefixed
from denoise.mergers.data.strain import StrainData
from denoise.mergers.evaluation.strain import (
    create_images_section,
    create_preprocessing_sections,
    plot_example_images,
)
from denoise.mergers.metrics import compute_auc_interval
from denoise.mergers.models.classifier import MergerClassifier
from denoise.mergers.models.effnet import EffNetClassifier
from denoise.mergers.reports.detection import plot_confusion_matrix, plot_roc
from denoise.runtime.devices import use_full_precision
from denoise.training.reports.page import Section


def assess(model: MergerClassifier, data: StrainData) -> Assessment:
    """Return the classification metrics of `model` on the held-out splits, and the report's sections."""
    metrics, test = compute_detection_metrics(model, data)
    images = [create_images_section(data, model.filter)] if isinstance(model, EffNetClassifier) else []
    return Assessment(
        metrics, [*create_detection_sections(test, {}), *images, *create_preprocessing_sections(data)]
    )


def preview(model: MergerClassifier, data: StrainData) -> Figure | None:
    """Plot the CWT images of a few validation samples, if `model` classifies images."""
    return plot_example_images(data, "val", model.filter) if isinstance(model, EffNetClassifier) else None


def compute_detection_metrics(model: MergerClassifier, data: StrainData) -> tuple[dict[str, float], Batch]:
    """Return the metrics of both held-out splits, and the test split's `logit` and `label`, of shape (n,)."""
    measured = {split: _score_split(model, data, split) for split in HELD_OUT}
    metrics: dict[str, float] = {}
    for split, batch in measured.items():
        low, high = compute_auc_interval(batch["logit"].numpy(), batch["label"].bool().numpy())
        extras = {"auc_low": low, "auc_high": high, "samples": len(batch["label"])}
        metrics |= prefixed(split, compute_metrics(model, [(batch["logit"], batch["label"])]) | extras)
    return metrics, measured["test"]


@torch.no_grad()
@use_full_precision()
def _score_split(model: MergerClassifier, data: StrainData, split: Split) -> Batch:
    batches = data.iterate_blocks(split, model.device)
    return concatenate_batches({"logit": model.predict(batch), "label": batch["label"]} for batch in batches)


def create_detection_sections(test: Batch, baselines: Mapping[str, np.ndarray]) -> list[Section]:
    """Return the ROC and confusion matrix sections. `baselines` has other methods' scores (n,) by name."""
    logits, labels = test["logit"].numpy(), test["label"].bool().numpy()
    return [
        Section(
            "ROC",
            "On the test split. Above, auc_low and auc_high bound a 95% bootstrap interval.",
            plot_roc({"Network": logits, **baselines}, labels),
        ),
        Section(
            "Confusion matrix",
            "On the test split, at a probability of 0.5.",
            plot_confusion_matrix(logits, labels),
        ),
    ]
