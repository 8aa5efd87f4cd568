"""Scoring a G2Net directory or a ggwd file with a classifier checkpoint."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from denoise.errors import DenoiseError
from denoise.mergers import shipped
from denoise.mergers.constants import WHITENED_RATE_HZ, WINDOW_SECONDS
from denoise.mergers.io.g2net import LABELS_NAME, find_samples
from denoise.mergers.io.ggwd import find_ggwd_samples
from denoise.mergers.models.coherent.waveform_network import WaveformNetwork
from denoise.mergers.scoring import AnySamples, Scorer, get_search_window, load_classifier
from denoise.runtime.files import atomic_path, check_destinations, escape_surrogates, write_text
from denoise.runtime.hdf5 import write_hdf5
from denoise.runtime.spreadsheet import ID_FORMULA, escape_formulas

MAX_UNCOMPRESSED_LOGIT = 20.0
"""Beyond this, the probability is within 2e-9 of 0 or 1."""


@dataclass(frozen=True)
class Prediction:
    """The result of `predict`. The arrays have the shape (samples,)."""

    ids: np.ndarray
    probabilities: np.ndarray
    """The float64 probability that each sample contains a merger, for a prior probability of 0.5."""
    summary: str


def predict(
    input_path: str | Path,
    output: str | Path | None = None,
    *,
    model: str | Path | None = None,
    detectors: str | Sequence[str] | None = None,
    waveforms: str | Path | None = None,
    device: str = "auto",
) -> Prediction:
    """Return the probability that each sample contains a merger.

    Args:
        input_path: A directory of `.npy` samples, or the HDF5 file that ggwd writes. For the root of
            Kaggle's archive, `test/` is scored or, if there is none, `train/`.
        output: Where to write Kaggle's `id,target` table.
        model: A classifier's checkpoint; by default the shipped coherent network.
        detectors: Such as `H1,L1`; by default all that both the model and the samples have.
        waveforms: An HDF5 file for the recovered, whitened signals. It needs a coherent network.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
    """
    input_path, model = Path(input_path), Path(model or shipped.PREDICT_CHECKPOINT)
    output_paths = [Path(path) for path in (output, waveforms) if path is not None]
    _check_output_paths(output_paths, [model, input_path])
    classifier = load_classifier(model, device)
    if waveforms is not None and not isinstance(classifier, WaveformNetwork):
        raise DenoiseError(f"{model} only gives scores, and recovers no waveforms. Use a coherent model.")
    samples, selection_note = _find_samples_to_score(input_path, sum(get_search_window(classifier)) / 2)
    scorer = Scorer(classifier, samples, detectors)
    with ExitStack() as stack:
        # Neither file is replaced until both are written.
        temporary = None if waveforms is None else stack.enter_context(atomic_path(Path(waveforms)))
        probabilities = compute_probabilities(_compute_logits(scorer, samples, temporary))
        if output is not None:
            ids = escape_formulas(pd.Series(_get_printable_ids(samples)), ID_FORMULA)
            write_text(Path(output), pd.DataFrame({"id": ids, "target": probabilities}).to_csv(index=False))
    used = ",".join(scorer.detectors)
    lines = [
        f"Scored {len(samples):,} samples in {samples.path}{selection_note} with {used}.",
        *scorer.notes,
    ]
    return Prediction(
        samples.ids, probabilities, "\n".join(lines + [f"Wrote {path}" for path in output_paths])
    )


def compute_probabilities(logits: np.ndarray) -> np.ndarray:
    """Return the logistic function, with large `logits` compressed so that they do not tie in float64."""
    excess = np.maximum(np.abs(logits) - MAX_UNCOMPRESSED_LOGIT, 0)
    return expit(logits - np.sign(logits) * (excess - np.log1p(excess)))


def _find_samples_to_score(input_path: Path, merger_time: float) -> tuple[AnySamples, str]:
    if input_path.is_file():
        return find_ggwd_samples(input_path, merger_time), ""
    parts = [part for part in ("test", "train") if (input_path / part).is_dir()]
    selection_note = (
        f" (test/, not train/; name {input_path / 'train'} to score that)" if len(parts) == 2 else ""
    )
    return find_samples(input_path / parts[0] if parts else input_path), selection_note


def _check_output_paths(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    check_destinations(outputs, inputs)
    for path in outputs:
        if path.name == LABELS_NAME or path.suffix in (".npy", ".ckpt"):
            raise DenoiseError(f"{path} is named like an input, which is never overwritten. Choose another.")


def _get_printable_ids(samples: AnySamples) -> list[str]:
    return [escape_surrogates(name) for name in samples.ids.tolist()]


def _compute_logits(scorer: Scorer, samples: AnySamples, waveforms: Path | None) -> np.ndarray:
    """Return the log-odds, float64 of shape (samples,). Stream the signals to `waveforms`, if it is given."""
    logits = np.empty(len(samples))
    with ExitStack() as stack:
        if waveforms is not None:
            file = stack.enter_context(write_hdf5(waveforms))
            file.attrs.update(sample_rate=WHITENED_RATE_HZ, detectors=scorer.detectors)
            file["id"] = _get_printable_ids(samples)
            shape = (len(samples), len(scorer.detectors), int(WINDOW_SECONDS * WHITENED_RATE_HZ))
            signals = file.create_dataset("signal", shape, "f4")
            signals.attrs["sample_rate"] = WHITENED_RATE_HZ
        for scored in scorer.score_batches(samples, with_waveforms=waveforms is not None):
            logits[scored.rows] = scored.logits
            if scored.waveforms is not None:
                signals[scored.rows] = scored.waveforms
    return logits
