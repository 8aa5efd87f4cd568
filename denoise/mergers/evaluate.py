"""Evaluating a classifier checkpoint on labelled samples."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from denoise.errors import DenoiseError
from denoise.evaluation.base import prefixed
from denoise.mergers import shipped
from denoise.mergers.data.g2net import SPLIT_EDGES, hash_ids
from denoise.mergers.evaluation import labelled_samples
from denoise.mergers.io.g2net import LABELS_NAME, find_labelled_samples, read_labels
from denoise.mergers.io.ggwd import find_ggwd_samples
from denoise.mergers.models.classifier import MergerClassifier
from denoise.mergers.scoring import AnySamples, Scorer, get_search_window, load_classifier
from denoise.runtime.files import write_text
from denoise.runtime.outputs import OutputSet
from denoise.training.reports.page import write_page

METRICS_NAME, REPORT_NAME = "metrics.json", "report.html"


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`. The arrays have the shape (samples,)."""

    metrics: dict[str, float]
    """With the keys of a training run, such as `test/auc`."""
    ids: np.ndarray
    labels: np.ndarray
    logits: np.ndarray
    """The log-odds of a merger."""
    summary: str


def evaluate(
    input_path: str | Path,
    output: str | Path | None = None,
    *,
    model: str | Path | None = None,
    detectors: str | Sequence[str] | None = None,
    split: str | None = None,
    matched_filter: bool = False,
    device: str = "auto",
) -> Evaluation:
    """Score labelled samples, and return the detection metrics.

    Args:
        input_path: A labelled G2Net directory, or the HDF5 file that ggwd writes.
        output: A directory for `metrics.json` and `report.html`.
        model: A classifier's checkpoint; by default the shipped coherent network.
        detectors: Such as `H1,L1`; by default all that both the model and the samples have.
        split: `all` samples of a G2Net directory, or its `test` split. By default `test` if the model was
            trained on this directory, and `all` otherwise.
        matched_filter: Run a matched filter in H1 and L1 beside the model.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
    """
    input_path, model = Path(input_path), Path(model or shipped.PREDICT_CHECKPOINT)
    if split not in (None, "all", "test"):
        raise DenoiseError(f"The split must be all or test, not {split!r}.")
    if output is not None:
        _check_output_directory(Path(output), [model, input_path])
    classifier = load_classifier(model, device)
    samples, truth, notes = _load_evaluation_samples(input_path, classifier, split)
    if truth.labels.all() or not truth.labels.any():
        raise DenoiseError(
            f"{input_path} has {truth.labels.sum():,} mergers among the {len(samples):,} samples to score, "
            "and an evaluation needs both kinds. For the scores alone, use `denoise predict`."
        )
    scorer = Scorer(classifier, samples, detectors)
    methods = [labelled_samples.run_network(scorer, samples, truth)]
    if matched_filter:
        methods.append(labelled_samples.run_matched_filter(scorer, samples, truth))
    metrics = labelled_samples.compute_method_metrics(methods, truth)
    lines = [
        f"AUC {metrics['auc']:.4f} (95%: {metrics['auc_low']:.4f} to {metrics['auc_high']:.4f}), with "
        f"{metrics['found_at_1pct']:.1%} of the mergers found at 1% false alarms.",
        f"Scored {len(samples):,} samples in {input_path} with {','.join(scorer.detectors)}.",
        *notes,
        *scorer.notes,
    ]
    if matched_filter:
        lines.insert(1, f"The matched filter in H1 and L1 has an AUC of {metrics['auc_matched_filter']:.4f}.")
    if output is not None:
        record = {"Model": str(model), "Trained on": classifier.provenance.get("data", "Not recorded")}
        sections = labelled_samples.create_sections(methods, truth, metrics, record)
        with _get_outputs(Path(output)).replace() as staging:
            write_text(staging / METRICS_NAME, json.dumps(prefixed("test", metrics), indent=2) + "\n")
            write_page(staging / REPORT_NAME, f"Evaluation of {model.name}", " ".join(lines), sections)
        lines += [f"Wrote {Path(output, name)}" for name in (METRICS_NAME, REPORT_NAME)]
    return Evaluation(
        prefixed("test", metrics), samples.ids, truth.labels, methods[0].scores, "\n".join(lines)
    )


def _load_evaluation_samples(
    input_path: Path, classifier: MergerClassifier, split: str | None
) -> tuple[AnySamples, labelled_samples.GroundTruth, list[str]]:
    """Return the samples to score, their ground truth, and notes on the samples that are excluded."""
    if input_path.is_file():
        if split == "test":
            raise DenoiseError(f"{input_path} has no test split. Leave out --split.")
        generated = find_ggwd_samples(input_path, sum(get_search_window(classifier)) / 2)
        snr = generated.snr if np.isfinite(generated.snr).all() else None
        return generated, labelled_samples.GroundTruth(generated.labels == 1, snr), []
    root = (
        input_path.absolute().parent
        if input_path.name == "train" and not (input_path / LABELS_NAME).exists()
        else input_path
    )
    samples, labels = find_labelled_samples(root, skip_missing=True)
    notes = []
    if missing := len(read_labels(root / LABELS_NAME)) - len(samples):
        notes.append(f"{missing:,} labels have no file, and are left out.")
    is_training_data = any(
        _is_trained_on(each, root, samples.ids) for each in _list_stages(classifier.provenance)
    )
    if split == "test" or (is_training_data and split is None):
        is_test = hash_ids(samples.ids)[:, 0] >= SPLIT_EDGES[-1]
        samples, labels = samples[is_test], labels[is_test]
        reason = ", as the model was trained on this directory" if is_training_data else ""
        notes.append(f"These are the directory's test split{reason}.")
    elif is_training_data:
        notes.append("The model was trained on most of these samples, so the metrics are optimistic.")
    return samples, labelled_samples.read_truth(root, samples.ids, labels == 1), notes


def _list_stages(provenance: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Yield a model's provenance, and that of each earlier training stage."""
    yield provenance
    for earlier in provenance.values():
        if isinstance(earlier, Mapping):
            yield from _list_stages(earlier)


def _is_trained_on(provenance: Mapping[str, Any], root: Path, ids: np.ndarray) -> bool:
    if "trained_ids" in provenance:
        return bool(np.isin(provenance["trained_ids"], ids).any())
    # Release 0.1 stored only the directory's path, as it was typed, within a sentence.
    match = re.search(rf"[ /]{re.escape(root.resolve().name)}[:.] \d", provenance.get("data", ""))
    return bool(match and provenance.get("from_files"))


def _get_outputs(directory: Path) -> OutputSet:
    return OutputSet("evaluation", directory / REPORT_NAME, [METRICS_NAME])


def _check_output_directory(directory: Path, inputs: Sequence[Path]) -> None:
    _get_outputs(directory).check(inputs)
    # An unfinished training run has no metrics.json or report.html yet, but will write both.
    if (directory / "run.json").exists():
        raise DenoiseError(f"{directory} is the directory of a training run. Choose another output path.")
