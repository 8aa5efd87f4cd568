"""The metrics and the report of `denoise evaluate`."""

import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import expit

from denoise.errors import DenoiseError
from denoise.mergers.constants import DETECTORS, G2NET_RATE_HZ, G2NET_SAMPLES, WHITENED_RATE_HZ
from denoise.mergers.evaluation.coherent import FALSE_POSITIVE_RATE, SNR_RANGES
from denoise.mergers.metrics import (
    compute_accuracy,
    compute_auc,
    compute_auc_interval,
    compute_threshold,
    compute_true_positive_rate,
)
from denoise.mergers.models.coherent.waveform_network import WaveformNetwork
from denoise.mergers.reports.coherent import plot_against_snr, plot_calibration
from denoise.mergers.reports.detection import plot_confusion_matrix, plot_roc
from denoise.mergers.scoring import AnySamples, ScoredBatch, Scorer, get_search_window
from denoise.mergers.search.matched_filter import MatchedFilter
from denoise.mergers.sim.templates import get_template_bank
from denoise.runtime.cores import map_on_cores
from denoise.runtime.devices import use_full_precision
from denoise.runtime.progress import show_progress
from denoise.training.reports.page import Section, use_report_style
from denoise.training.reports.sections import format_metric

TRUTH_NAME = "truth.npz"
TEMPLATE_COUNT, MATCHED_FILTER_BATCH_SIZE = 768, 64
CALIBRATION_BIN_COUNT = 10
H1_L1 = list(DETECTORS[:2])


@dataclass(frozen=True)
class GroundTruth:
    """What is known about the evaluated samples."""

    labels: np.ndarray
    """Boolean, shape (samples,)."""
    snr: np.ndarray | None = None
    """Optimal network SNR in H1 and L1, shape (samples,)."""
    signals: np.ndarray | None = None
    """Whitened signals in H1 and L1, shape (samples, 2, 2048)."""


@dataclass(frozen=True)
class MethodResult:
    """The scores (samples,) of one detection method."""

    name: str
    suffix: str
    """Suffix of its metrics' keys."""
    scores: np.ndarray
    overlaps: np.ndarray | None
    """Overlap of the recovered and the true waveform over H1 and L1, with no time or phase shift."""


def read_truth(root: Path, ids: np.ndarray, labels: np.ndarray) -> GroundTruth:
    """Return the ground truth of the samples `ids`, with their signals if `root` has a `truth.npz`."""
    if not (root / TRUTH_NAME).is_file():
        return GroundTruth(labels)
    message = (
        f"{root / TRUTH_NAME} must hold the `ids` of all samples, and their whitened `signal` of shape "
        f"(samples, detectors, {G2NET_SAMPLES}). Correct or remove it."
    )
    try:
        with np.load(root / TRUTH_NAME) as stored:
            rows, signals = pd.Index(stored["ids"].astype(str)).get_indexer(ids), stored["signal"]
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise DenoiseError(message) from error
    if (rows < 0).any() or signals.ndim != 3 or signals.shape[1] < 2 or signals.shape[2] != G2NET_SAMPLES:
        raise DenoiseError(message)
    # The signals are band-limited to 500 Hz, so decimation needs no filter.
    step = G2NET_RATE_HZ // WHITENED_RATE_HZ
    signals = signals[rows, :2, ::step].astype(np.float32) * np.float32(step**0.5)
    return GroundTruth(labels, np.linalg.norm(signals, axis=(1, 2)), signals)


def run_network(scorer: Scorer, samples: AnySamples, truth: GroundTruth) -> MethodResult:
    """Score `samples` with the classifier, and compute the overlaps if `truth` has signals."""
    with_waveforms = truth.signals is not None and isinstance(scorer.classifier, WaveformNetwork)
    return _collect_result("Network", "", scorer.score_batches(samples, with_waveforms), truth)


@use_full_precision()
def run_matched_filter(scorer: Scorer, samples: AnySamples, truth: GroundTruth) -> MethodResult:
    """Score `samples` with the H1+L1 matched filter, and compute the overlaps if `truth` has signals."""
    if scorer.detectors[:2] != H1_L1:
        raise DenoiseError("The matched filter needs a model that takes H1 and L1, in that order.")
    bank = get_template_bank(scorer.classifier.spec.get("population", "g2net"), TEMPLATE_COUNT)
    search = MatchedFilter(bank, scorer.whitener.asd, get_search_window(scorer.classifier))

    def score_batch(rows: slice) -> ScoredBatch:
        match = search(scorer.whitener.whiten(scorer.read_strain(samples[rows])))
        return ScoredBatch(rows, match.score.cpu().numpy(), match.waveform.cpu().numpy())

    batches = [
        slice(start, start + MATCHED_FILTER_BATCH_SIZE)
        for start in range(0, len(samples), MATCHED_FILTER_BATCH_SIZE)
    ]
    scored = show_progress(
        map_on_cores(score_batch, batches, scorer.classifier.device), "Matched filter", len(batches)
    )
    return _collect_result("Matched filter, H1+L1", "_matched_filter", scored, truth)


def _collect_result(
    name: str, suffix: str, batches: Iterable[ScoredBatch], truth: GroundTruth
) -> MethodResult:
    scores, overlaps = [], []
    for rows, logits, waveforms in batches:
        scores.append(logits)
        if waveforms is not None and truth.signals is not None:
            recovered, injected = (
                torch.from_numpy(each).flatten(1) for each in (waveforms[:, :2], truth.signals[rows])
            )
            overlaps.append(torch.cosine_similarity(recovered, injected).numpy())
    return MethodResult(
        name, suffix, np.concatenate(scores, dtype=float), np.concatenate(overlaps) if overlaps else None
    )


def compute_method_metrics(methods: Sequence[MethodResult], truth: GroundTruth) -> dict[str, float]:
    """Return the metrics by key. The first of `methods` is the model, whose scores are log-odds."""
    labels, logits = truth.labels, methods[0].scores
    low, high = compute_auc_interval(logits, labels)
    metrics = {"samples": len(labels), "auc": compute_auc(logits, labels), "auc_low": low, "auc_high": high}
    metrics |= {
        "accuracy": compute_accuracy(logits, labels),
        "calibration_error": _compute_calibration_error(logits, labels),
    }
    for method in methods:
        metrics[f"auc{method.suffix}"] = compute_auc(method.scores, labels)
        metrics[f"found_at_1pct{method.suffix}"] = compute_true_positive_rate(
            method.scores, labels, FALSE_POSITIVE_RATE
        )
        if method.overlaps is not None and truth.snr is not None:
            for name, (min_snr, max_snr) in SNR_RANGES.items():
                if (in_range := (truth.snr >= min_snr) & (truth.snr < max_snr)).any():
                    metrics[f"overlap{method.suffix}_snr_{name}"] = float(
                        np.median(method.overlaps[in_range])
                    )
    return metrics


def _adjust_prior_odds(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Convert `logits` from equal prior odds to the odds of a merger in `labels`."""
    return logits + np.log(labels.sum() / (~labels).sum())


def _compute_calibration_error(logits: np.ndarray, labels: np.ndarray) -> float:
    """Return the expected calibration error, in equal bins of the predicted probability."""
    probabilities = expit(_adjust_prior_odds(logits, labels))
    bins = np.minimum(probabilities * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1).astype(int)
    return float(np.abs(np.bincount(bins, probabilities - labels)).sum() / len(labels))


@use_report_style()
def create_sections(
    methods: Sequence[MethodResult],
    truth: GroundTruth,
    metrics: Mapping[str, float],
    record: Mapping[str, str],
) -> list[Section]:
    """Return the report's sections. `record` is the row of the table that describes the model."""
    labels, logits = truth.labels, methods[0].scores
    sections = [
        Section(
            "Results",
            "auc_low and auc_high bound a 95% bootstrap interval.",
            table=[{"Metric": name, "Value": format_metric(value)} for name, value in metrics.items()],
        ),
        Section("ROC", figure=plot_roc({method.name: method.scores for method in methods}, labels)),
        Section("Confusion matrix", "At a probability of 0.5.", plot_confusion_matrix(logits, labels)),
        Section(
            "Calibration",
            f"Given that {labels.mean():.0%} of these samples hold a merger. With 95% intervals.",
            plot_calibration(_adjust_prior_odds(logits, labels), labels),
        ),
    ]
    if truth.snr is not None:
        snr = truth.snr[labels]
        detected = {
            each.name: each.scores[labels] > compute_threshold(each.scores, labels, FALSE_POSITIVE_RATE)
            for each in methods
        }
        figure = plot_against_snr(snr, detected, np.mean, "Fraction detected")
        sections.append(Section("Sensitivity", "At 1% false alarms.", figure))
        if overlaps := {each.name: each.overlaps[labels] for each in methods if each.overlaps is not None}:
            text = "The cosine with the true waveform in H1 and L1, with no shift in time or phase."
            sections.append(
                Section("Overlap", text, plot_against_snr(snr, overlaps, np.median, "Median overlap"))
            )
    return [*sections, Section("Model", table=[record])]
