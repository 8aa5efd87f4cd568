"""Scoring of 2 s samples with a classifier that is adapted to their noise, for `predict` and `evaluate`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from denoise import checkpoint
from denoise.errors import DenoiseError
from denoise.mergers.constants import G2NET_RATE_HZ, G2NET_SAMPLES, WINDOW_SECONDS
from denoise.mergers.dsp.adaptation import (
    detect_band_from_periodograms,
    estimate_psd_ratio,
    is_consistent_with_unity,
    restrict_asd_to_band,
)
from denoise.mergers.dsp.band import EXAMINED_BAND_HZ, SENSITIVE_BAND_HZ, Band
from denoise.mergers.dsp.spectrum import compute_tukey_periodograms
from denoise.mergers.dsp.whitening import WHITENED_BIN_COUNT, WHITENING_BAND_HZ
from denoise.mergers.io.g2net import Samples
from denoise.mergers.io.ggwd import GgwdSamples
from denoise.mergers.models.classifier import MergerClassifier
from denoise.mergers.models.coherent.waveform_network import WaveformNetwork
from denoise.runtime.cores import map_on_cores
from denoise.runtime.devices import choose_device, use_full_precision
from denoise.runtime.progress import show_progress

MAX_PSD_SAMPLE_COUNT, MIN_NOISE_SAMPLE_COUNT, READ_BATCH_SIZE = 384, 8, 32
WAVEFORM_BATCH_SIZE = 128
DEFAULT_WINDOW_SECONDS = (1.5, 1.8)
"""Merger times, from the start of a sample, that every named population includes."""
RECOLORING_BAND_HZ = (WHITENING_BAND_HZ[0] - 4, WHITENING_BAND_HZ[1] + 4)
"""Slightly wider than the whitening band, because the window's leakage broadens its edges."""
FREQUENCIES = np.fft.rfftfreq(G2NET_SAMPLES, 1 / G2NET_RATE_HZ)
AnySamples = Samples | GgwdSamples


class ScoredBatch(NamedTuple):
    """The log-odds (samples,) of the samples at `rows`, and optionally their waveforms."""

    rows: slice
    logits: np.ndarray
    waveforms: np.ndarray | None
    """Whitened signals, shape (samples, detectors, 2048)."""


def load_classifier(path: Path, device: str) -> MergerClassifier:
    """Load the checkpoint at `path` onto `device`. Raise `DenoiseError` if it is not a merger classifier."""
    target_device, classifier = choose_device(device), checkpoint.load(path)
    if not isinstance(classifier, MergerClassifier):
        raise DenoiseError(
            f"{path} holds the kind {classifier.spec['kind']}, which does not detect mergers. "
            "Use the model of a classifier's run, such as coherent or effnet_all."
        )
    return classifier.to(target_device)


def get_search_window(classifier: MergerClassifier) -> tuple[float, float]:
    """Return the range of merger times that `classifier` searches, in seconds from the start of a sample."""
    return getattr(classifier, "window", DEFAULT_WINDOW_SECONDS)


class Scorer:
    """A classifier, set up for the detectors and the noise of `samples`.

    Args:
        detectors: Such as `H1,L1`; by default all that both the model and the samples have.
    """

    def __init__(
        self, classifier: MergerClassifier, samples: AnySamples, detectors: str | Sequence[str] | None
    ) -> None:
        self.classifier, self.whitener = classifier, classifier.preprocessing
        if detectors is None:
            detectors = [name for name in self.whitener.detectors if name in samples.detectors]
        names = detectors.split(",") if isinstance(detectors, str) else detectors
        classifier.use_detectors([name.strip().upper() for name in names])
        self.detectors = list(self.whitener.detectors)
        if not set(self.detectors) <= set(samples.detectors):
            raise DenoiseError(f"{samples.path} holds only {','.join(samples.detectors)}.")
        self.coloring: Tensor | None = None
        """The response (detectors, bins) that turns whitened samples back into strain."""
        indices = np.linspace(0, len(samples) - 1, min(len(samples), MAX_PSD_SAMPLE_COUNT)).astype(int)
        self.notes = self._adapt_asd(samples[indices])
        """Notes for the summary on how the samples are whitened."""

    def read_strain(self, samples: AnySamples) -> Tensor:
        """Return the strain (samples, detectors, 4096) on the classifier's device. Whitened input is
        recolored.
        """
        strain = torch.from_numpy(samples.read(self.detectors)).to(self.classifier.device)
        return strain if self.coloring is None else torch.fft.irfft(torch.fft.rfft(strain) * self.coloring)

    def score_batches(self, samples: AnySamples, with_waveforms: bool = False) -> Iterator[ScoredBatch]:
        """Yield the log-odds of `samples` in order, with the waveforms if requested and supported."""
        classifier = self.classifier

        @torch.inference_mode()
        def score_batch(rows: slice) -> ScoredBatch:
            inputs = classifier.preprocess(self.read_strain(samples[rows]))
            if not (with_waveforms and isinstance(classifier, WaveformNetwork)):
                return ScoredBatch(
                    rows, classifier.score(inputs, self.whitener.asd).float().cpu().numpy(), None
                )
            ranking = classifier.detect(inputs)
            return ScoredBatch(
                rows, ranking.logit.cpu().numpy(), classifier.denoise(inputs, ranking).cpu().numpy()
            )

        size = WAVEFORM_BATCH_SIZE if with_waveforms else classifier.scoring_batch_size
        batches = [slice(start, start + size) for start in range(0, len(samples), size)]
        with use_full_precision():
            for scored in show_progress(
                map_on_cores(score_batch, batches, classifier.device), "Scoring", len(batches)
            ):
                if overflowed := samples[scored.rows][~np.isfinite(scored.logits)].list_paths():
                    raise DenoiseError(
                        f"{overflowed[0]} is too loud beside the other samples to be scored. Check its units."
                    )
                yield scored

    def _adapt_asd(self, samples: AnySamples) -> list[str]:
        """Replace the stored ASD if the noise of `samples` differs from it. Return notes for the summary."""
        stored = self.whitener.asd[:, :WHITENED_BIN_COUNT].cpu().double().numpy()
        bands = [Band()] * len(stored)

        def estimate_ratios(power: np.ndarray) -> list[np.ndarray]:
            expected = np.where(stored > 0, stored, 1)[:, None] ** 2
            jobs = zip(power / expected, bands, strict=True)
            return list(
                map_on_cores(lambda job: estimate_psd_ratio(job[0], WINDOW_SECONDS, job[1][:2]), jobs)
            )

        def update_asd(power: np.ndarray) -> None:
            measured = zip(stored * np.sqrt(estimate_ratios(power)), bands, strict=True)
            asd = np.stack([restrict_asd_to_band(row, band, WINDOW_SECONDS) for row, band in measured])
            self.whitener.asd[:, :WHITENED_BIN_COUNT] = torch.from_numpy(asd).to(self.whitener.asd)

        power = self._compute_periodograms(samples)
        if all(is_consistent_with_unity(ratio, len(samples)) for ratio in estimate_ratios(power)):
            return ["Whitened with the model's own spectrum, which fits this noise."]
        bands = [detect_band_from_periodograms(rows, WINDOW_SECONDS) for rows in power]
        notes = _describe_bands(bands, self.detectors)
        if any(band.whitened for band in bands):
            self.coloring = self._compute_coloring(power, bands)
            power = self._compute_periodograms(samples)
        update_asd(power)
        # Mergers raise the PSD by several percent, which would make every probability too low.
        noise_like = np.concatenate([scored.logits for scored in self.score_batches(samples)]) < 0
        if noise_like.sum() >= MIN_NOISE_SAMPLE_COUNT:
            power = power[:, noise_like]
            update_asd(power)
        count = power.shape[1]
        return [
            *notes,
            f"Whitened with a spectrum from {count} of these samples, unlike the model's own noise.",
        ]

    def _compute_periodograms(self, samples: AnySamples) -> np.ndarray:
        """Return periodograms (detectors, samples, bins) in 1/Hz, up to 512 Hz."""

        def compute_batch(start: int) -> np.ndarray:
            power = compute_tukey_periodograms(
                self.read_strain(samples[start : start + READ_BATCH_SIZE]).cpu(), G2NET_RATE_HZ
            )
            return power[..., :WHITENED_BIN_COUNT].numpy() / samples.filled_fraction

        batches = map_on_cores(compute_batch, range(0, len(samples), READ_BATCH_SIZE), self.classifier.device)
        return np.concatenate(list(batches)).swapaxes(0, 1)

    def _compute_coloring(self, power: np.ndarray, bands: Sequence[Band]) -> Tensor:
        """Return the response that recolors whitened samples with the model's ASD, since their own is
        unknown.
        """
        coloring = torch.ones_like(self.whitener.asd)
        in_band = torch.from_numpy(
            (RECOLORING_BAND_HZ[0] <= FREQUENCIES) & (RECOLORING_BAND_HZ[1] >= FREQUENCIES)
        ).to(coloring)
        for row, band in enumerate(bands):
            if band.whitened:
                level = np.sqrt(
                    np.median(power[row][:, band.compute_gain(FREQUENCIES[:WHITENED_BIN_COUNT]) > 0].mean(0))
                )
                coloring[row] = self.whitener.asd[row] * in_band / level
        return coloring


def _describe_bands(bands: Sequence[Band], detectors: Sequence[str]) -> list[str]:
    if empty := [name for name, band in zip(detectors, bands, strict=True) if band.is_empty]:
        raise DenoiseError(
            f"{empty[0]} has been filtered and has no usable band between {SENSITIVE_BAND_HZ[0]:.0f} and "
            f"{SENSITIVE_BAND_HZ[1]:.0f} Hz. Use unfiltered strain."
        )
    edges = {
        name: (max(band.low, WHITENING_BAND_HZ[0]), min(band.high, WHITENING_BAND_HZ[1]))
        for name, band in zip(detectors, bands, strict=True)
        if band.low > WHITENING_BAND_HZ[0] or band.high < EXAMINED_BAND_HZ[1]
    }
    notes = []
    if whitened := [name for name, band in zip(detectors, bands, strict=True) if band.whitened]:
        notes.append(
            f"{', '.join(whitened)}: whitened already. Mergers are assumed to have been shaped by the "
            "model's own noise curve."
        )
    if edges:
        passbands = ", ".join(f"{low:.0f} to {high:.0f} Hz in {name}" for name, (low, high) in edges.items())
        notes.append(f"The strain has been filtered. Only the band that is left is used: {passbands}.")
    return notes
