"""Evaluation of a series denoiser, against the clean signal and the baselines if that signal is known."""

import numpy as np
from matplotlib.figure import Figure

from denoise.data.base import Split
from denoise.evaluation.base import HELD_OUT, Assessment, evaluate_split, prefixed
from denoise.series.data.pairs import SeriesPairs
from denoise.series.dsp.classical import filter_level_1b
from denoise.series.metrics import compute_snr_db, tune_on_truth
from denoise.series.reports.comparison import plot_comparison
from denoise.training.denoiser import Denoiser
from denoise.training.reports.page import Section

CASCADED_FILTERS = ("butterworth", "wavelet", "kalman")
"""The baselines that are also applied to the network's output."""


def assess(model: Denoiser, data: SeriesPairs) -> Assessment:
    """Return the validation and test metrics of `model` on `data`, and the sections of its report."""
    metrics = {"val/rmse": evaluate_split(model, data, "val")["rmse"]}
    if not data.get_segment_bounds(*data.bounds["test"]):
        return Assessment(metrics, [Section("Validation split", figure=preview(model, data))])
    noisy, estimate = _select_split(data, data.values, "test"), _denoise_split(model, data, "test")
    # The residual measures how much was removed. It is not a score: the identity makes it zero.
    results = {"removed_rms": float(np.std(noisy - estimate))}
    sections = [Section("Test split", figure=_plot_split(model, data, "test"))]
    if data.series.truth is not None:
        truth = _select_split(data, data.series.truth, "test")
        estimates = {"input": noisy, "network": estimate} | _run_baselines(model, data, data.series.truth)
        table = []
        for name, values in estimates.items():
            snr, error = compute_snr_db(truth, values), float(np.mean((values - truth) ** 2))
            prefix = "" if name == "network" else f"{name}/"
            results |= {f"{prefix}snr_db": snr, f"{prefix}mse": error}
            table.append({"Method": name, "SNR (dB)": f"{snr:.1f}", "MSE": f"{error:.3g}"})
        text = "Scored on the test split. Each filter was tuned with the truth of the validation split."
        sections.append(Section("Baselines", text, table=table))
    return Assessment(metrics | prefixed("test", results), sections)


def preview(model: Denoiser, data: SeriesPairs) -> Figure:
    """Return a plot of the model's output on the validation split."""
    return _plot_split(model, data, "val")


def _run_baselines(model: Denoiser, data: SeriesPairs, truth: np.ndarray) -> dict[str, np.ndarray]:
    """Return each baseline's estimate of the test split of a simulation, which has no gaps."""
    mean, scale = data.values.mean(), data.values.std()
    noisy, truth = (data.values - mean) / scale, (truth - mean) / scale
    val, test = (_select_split(data, noisy, split) for split in HELD_OUT)
    val_after, test_after = ((_denoise_split(model, data, split) - mean) / scale for split in HELD_OUT)
    val_truth, estimates = _select_split(data, truth, "val"), {}
    for name in CASCADED_FILTERS:
        estimates[name] = tune_on_truth(name, val, val_truth)(test)
        estimates[f"network+{name}"] = tune_on_truth(name, val_after, val_truth)(test_after)
    if period := data.given_period:
        # Folding averages all cycles, so it is tuned before the test split and applied to the whole series.
        end = data.bounds["test"][0]
        estimates["fold"] = tune_on_truth("fold", noisy[:end], truth[:end], period)(noisy)[end:]
    if data.source == "gracefo" and data.series.rate:
        estimates["lowpass"] = filter_level_1b(test, data.series.rate)
    return {name: mean + scale * values for name, values in estimates.items()}


def _select_split(data: SeriesPairs, values: np.ndarray, split: Split) -> np.ndarray:
    return values[slice(*data.bounds[split])]


def _denoise_split(model: Denoiser, data: SeriesPairs, split: Split) -> np.ndarray:
    segment_bounds = data.get_segment_bounds(*data.bounds[split])
    return np.concatenate(
        [data.preprocessing.denoise(model, data.values[slice(*bounds)]) for bounds in segment_bounds]
    )


def _plot_split(model: Denoiser, data: SeriesPairs, split: Split) -> Figure:
    """Plot the longest contiguous segment of `split`."""
    bounds = slice(
        *max(data.get_segment_bounds(*data.bounds[split]), key=lambda bounds: bounds[1] - bounds[0])
    )
    noisy, rate = data.values[bounds], data.series.rate
    truth = None if data.series.truth is None else data.series.truth[bounds]
    lowpassed = filter_level_1b(noisy, rate) if data.source == "gracefo" and rate and rate >= 1 else None
    estimate = data.preprocessing.denoise(model, noisy)
    return plot_comparison(noisy, estimate, truth, lowpassed, rate, 2 * data.window)
