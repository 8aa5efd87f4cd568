"""Evaluation of a coherent network, compared with a matched filter on the same test samples."""

from collections.abc import Mapping

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn import functional

from denoise.data.base import Batch, Split
from denoise.evaluation.base import Assessment, concatenate_batches, prefixed
from denoise.mergers.constants import WHITENED_RATE_HZ
from denoise.mergers.data.strain import StrainData
from denoise.mergers.evaluation.detection import compute_detection_metrics, create_detection_sections
from denoise.mergers.evaluation.strain import create_preprocessing_sections, select_examples
from denoise.mergers.metrics import compute_auc, compute_threshold, compute_true_positive_rate
from denoise.mergers.models.coherent.waveform_network import WaveformNetwork
from denoise.mergers.reports.coherent import plot_against_snr, plot_calibration, plot_waveforms
from denoise.mergers.search.matched_filter import MatchedFilter
from denoise.mergers.sim.templates import TemplateBank, get_template_bank
from denoise.training.reports.page import Section

SNR_RANGES = {"5_7": (5, 7), "7_10": (7, 10), "10_15": (10, 15), "over_15": (15, np.inf)}
FALSE_POSITIVE_RATE = 0.01


def assess(model: WaveformNetwork, data: StrainData) -> Assessment:
    """Return the detection and waveform metrics of `model` on the held-out splits, and the report's
    sections."""
    metrics, test = compute_detection_metrics(model, data)
    bank = get_template_bank(model.spec["population"], model.spec["fit_filters"])
    compared = concatenate_batches(
        _compare_with_matched_filter(model, bank, batch)
        for batch in data.iterate_blocks("test", model.device)
    )
    results = {name: values.numpy() for name, values in compared.items()}
    logits, labels = test["logit"].numpy(), test["label"].bool().numpy()
    scores = {"Network, H1+L1": results["logit_h1l1"], "Matched filter, H1+L1": results["matched_filter"]}
    extras = {}
    for name, score in zip(("h1l1", "matched_filter"), scores.values(), strict=True):
        extras[f"auc_{name}"] = compute_auc(score, labels)
        extras[f"found_at_1pct_{name}"] = compute_true_positive_rate(score, labels, FALSE_POSITIVE_RATE)
    sections = [
        *create_detection_sections(test, scores),
        Section("Calibration", "On the test split, with 95% intervals.", plot_calibration(logits, labels)),
        Section(
            "Waveforms",
            "A loud merger, a moderate one and noise alone.",
            _plot_example_waveforms(model, data, "test"),
        ),
    ]
    if "snr_h1l1" in results:
        extras |= _compute_recovery_metrics(results, labels)
        sections += _create_snr_sections(results, {"Network": logits, **scores}, labels)
    return Assessment(metrics | prefixed("test", extras), [*sections, *create_preprocessing_sections(data)])


def preview(model: WaveformNetwork, data: StrainData) -> Figure:
    """Plot the reconstructed waveforms of a few validation samples."""
    return _plot_example_waveforms(model, data, "val")


@torch.no_grad()
def _compare_with_matched_filter(model: WaveformNetwork, bank: TemplateBank, batch: Batch) -> Batch:
    series, asd = batch["input"], batch.get("asd", model.preprocessing.asd)
    match = MatchedFilter(bank, asd, model.window)(series)
    compared = {"logit_h1l1": model.detect(series[:, :2], asd).logit, "matched_filter": match.score}
    if "signal" not in batch:
        return compared
    ranking = model.detect(series, asd)
    recovered, signal = model.denoise(series, ranking, asd)[:, :2], batch["signal"][:, :2]
    return compared | {
        "snr_h1l1": signal.flatten(1).norm(dim=1),
        "recovered_snr": recovered.flatten(1).norm(dim=1),
        "overlap": _compute_overlap(recovered, signal),
        "overlap_matched_filter": _compute_overlap(match.waveform, signal),
        "time_error": (ranking.merger_time - batch["merger_time"]).abs(),
    }


def _compute_overlap(estimate: Tensor, signal: Tensor) -> Tensor:
    """Return the normalized inner product over both detectors and the whole sample, with no time or phase
    shift.
    """
    return functional.cosine_similarity(estimate.flatten(1), signal.flatten(1))


def _compute_recovery_metrics(results: Mapping[str, np.ndarray], labels: np.ndarray) -> dict[str, float]:
    """Return the median of each metric for which the test split has samples."""
    snr = results["snr_h1l1"]
    groups = {
        f"{key}_snr_{name}": results[key][(snr >= low) & (snr < high)]
        for key in ("overlap", "overlap_matched_filter")
        for name, (low, high) in SNR_RANGES.items()
    }
    groups["time_error_ms_snr_over_7"] = 1e3 * results["time_error"][snr >= 7]
    groups["recovered_snr_in_noise"] = results["recovered_snr"][~labels]
    return {name: float(np.median(values)) for name, values in groups.items() if values.size}


def _create_snr_sections(
    results: Mapping[str, np.ndarray], scores: Mapping[str, np.ndarray], labels: np.ndarray
) -> list[Section]:
    snr = results["snr_h1l1"][labels]
    detected = {
        name: score[labels] > compute_threshold(score, labels, FALSE_POSITIVE_RATE)
        for name, score in scores.items()
    }
    overlaps = {
        "Network": results["overlap"][labels],
        "Best template": results["overlap_matched_filter"][labels],
    }
    return [
        Section(
            "Sensitivity",
            "At 1% false alarms.",
            plot_against_snr(snr, detected, np.mean, "Fraction detected"),
        ),
        Section(
            "Overlap",
            "The cosine between recovered and true waveforms in H1 and L1, with no shift in time or phase.",
            plot_against_snr(snr, overlaps, np.median, "Median overlap"),
        ),
    ]


@torch.no_grad()
def _plot_example_waveforms(model: WaveformNetwork, data: StrainData, split: Split) -> Figure:
    batch = next(data.iterate_blocks(split, model.device))
    indices, asd = select_examples(batch, batch["input"]), batch.get("asd")
    series = batch["input"][indices]
    recovered = model.denoise(series, model.detect(series, asd), asd)
    sample_indices = np.arange(
        int((model.window[0] - 0.2) * WHITENED_RATE_HZ), int((model.window[1] + 0.02) * WHITENED_RATE_HZ)
    )
    truth = batch["signal"][indices].cpu().numpy()[..., sample_indices] if "signal" in batch else None
    series_arrays = series.cpu().numpy()[..., sample_indices], recovered.cpu().numpy()[..., sample_indices]
    return plot_waveforms(sample_indices / WHITENED_RATE_HZ, data.detectors, *series_arrays, truth)
