"""Figures of sensitivity, calibration and recovered waveforms."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats
from scipy.special import expit

from denoise.training.reports.page import create_figure

SNR_EDGES = np.array([0, 3, 4, 5, 6, 7, 8, 9, 10, 12, 15, 20, 30, np.inf])


def plot_against_snr(
    snr: np.ndarray, values: Mapping[str, np.ndarray], statistic: Callable[[np.ndarray], float], label: str
) -> Figure:
    """Plot `statistic` of each method's `values` (n,) in bins of the H1+L1 `snr` (n,), with the y-axis
    `label`."""
    figure = create_figure(7, 3.5)
    axes = figure.subplots()
    bins = np.digitize(snr, SNR_EDGES)
    masks = [bins == bin_index for bin_index in np.unique(bins)]
    for name, method_values in values.items():
        axes.plot(
            [np.median(snr[mask]) for mask in masks],
            [statistic(method_values[mask]) for mask in masks],
            ".-",
            label=name,
        )
    axes.set(xlabel="Optimal SNR in H1 and L1", ylabel=label, xscale="log", ylim=(-0.02, 1.02))
    axes.set_xticks([2, 3, 5, 7, 10, 15, 30], ["2", "3", "5", "7", "10", "15", "30"])
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    return figure


def plot_calibration(logits: np.ndarray, labels: np.ndarray) -> Figure:
    """Plot the reliability diagram of `logits` (n,) against boolean `labels`, with 95% Wilson intervals."""
    probability = expit(logits)
    bins = np.digitize(probability, np.linspace(0, 1, 11)[1:-1])
    figure = create_figure(4.5, 4)
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="0.5")
    for bin_index in np.unique(bins):
        in_bin = bins == bin_index
        mean_probability = probability[in_bin].mean()
        result = stats.binomtest(labels[in_bin].sum(), in_bin.sum())
        axes.vlines(mean_probability, *result.proportion_ci(0.95, "wilson"), color="C0")
        axes.plot(mean_probability, result.statistic, "o", color="C0", markersize=4)
    axes.set(xlabel="Predicted probability", ylabel="Fraction with a merger")
    return figure


def draw_waveform(
    axes: Axes, time: np.ndarray, data: np.ndarray, recovered: np.ndarray, truth: np.ndarray | None = None
) -> None:
    """Draw the whitened `data`, the `recovered` signal and any `truth` against `time`, all of shape (n,)."""
    axes.plot(time, data, color="0.75", linewidth=0.7, label="Whitened data")
    if truth is not None:
        axes.plot(time, truth, color="black", linewidth=1.6, label="Truth")
    axes.plot(time, recovered, color="C3", linewidth=1.1, label="Recovered")
    axes.margins(x=0)


def plot_waveforms(
    time: np.ndarray,
    detectors: Sequence[str],
    data: np.ndarray,
    recovered: np.ndarray,
    truth: np.ndarray | None,
) -> Figure:
    """Plot series of shape (samples, detectors, times) against `time` in seconds, one sample per row."""
    figure = create_figure(height=0.8 + 1.7 * len(data))
    grid = figure.subplots(len(data), len(detectors), sharex=True, sharey="row", squeeze=False)
    for index, axes in np.ndenumerate(grid):
        draw_waveform(axes, time, data[index], recovered[index], None if truth is None else truth[index])
    for axes, name in zip(grid[0], detectors, strict=True):
        axes.set_title(name)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.supxlabel("Time (s)", fontsize="medium")
    return figure
