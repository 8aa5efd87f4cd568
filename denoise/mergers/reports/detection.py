"""Figures of a classifier's performance in separating mergers from noise."""

from collections.abc import Mapping

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy import stats
from torchmetrics.functional.classification import binary_confusion_matrix, binary_roc

from denoise.mergers.metrics import compute_auc
from denoise.training.reports.page import create_figure, use_report_style


@use_report_style()
def plot_roc(scores: Mapping[str, np.ndarray], labels: np.ndarray) -> Figure:
    """Plot the ROC curve of each method's `scores` (n,) against boolean `labels`, on linear and log axes."""
    figure = create_figure(height=4)
    linear, logarithmic = figure.subplots(1, 2, sharey=True)
    for name, score in scores.items():
        # Use ranks: torchmetrics applies a sigmoid to logits, which makes loud samples tie.
        ranks = torch.from_numpy(stats.rankdata(score) / len(score))
        false_positive_rate, true_positive_rate, _ = binary_roc(ranks, torch.from_numpy(labels).long())
        for axes in linear, logarithmic:
            axes.plot(
                false_positive_rate, true_positive_rate, label=f"{name}, AUC {compute_auc(score, labels):.3f}"
            )
    linear.plot([0, 1], [0, 1], ":", color="0.5", label="Chance")
    linear.set(xlabel="False-positive rate", ylabel="True-positive rate")
    linear.legend(loc="lower right")
    logarithmic.set(xlabel="False-positive rate", xscale="log", xlim=(0.5 / (~labels).sum(), 1))
    return figure


@use_report_style()
def plot_confusion_matrix(logits: np.ndarray, labels: np.ndarray) -> Figure:
    """Plot the confusion matrix of `logits > 0` against `labels`, both of shape (n,)."""
    counts = binary_confusion_matrix(
        torch.from_numpy(logits > 0).long(), torch.from_numpy(labels).long()
    ).numpy()
    figure = create_figure(4.5, 3.5)
    axes = figure.subplots()
    axes.imshow(counts, cmap="Blues", vmin=0, vmax=1.6 * counts.max())
    for (truth, predicted), count in np.ndenumerate(counts):
        axes.text(predicted, truth, f"{count / counts.sum():.1%}\n({count:,})", ha="center", va="center")
    names = ["Noise", "Merger"]
    axes.set(
        xticks=[0, 1], yticks=[0, 1], xticklabels=names, yticklabels=names, xlabel="Predicted", ylabel="Truth"
    )
    return figure
