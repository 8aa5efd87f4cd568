"""Search of an analysis chunk with a stored model."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from denoise import checkpoint
from denoise.errors import DenoiseError
from denoise.mergers import shipped
from denoise.mergers.constants import WHITENED_RATE_HZ
from denoise.mergers.models.classifier import MergerClassifier
from denoise.mergers.models.coherent.filters import FILTER_BINS
from denoise.mergers.models.coherent.waveform_network import WaveformNetwork
from denoise.mergers.models.search.mass_prior import compute_mass_prior
from denoise.mergers.models.search.network import SearchNetwork
from denoise.mergers.models.search.triggers import Candidates
from denoise.mergers.search import slides as fast_slides
from denoise.mergers.search.chunk import COLUMNS, MAX_CHUNK_SECONDS, Block, ChunkResult, cluster_triggers
from denoise.mergers.search.chunk_outputs import ChunkOutputs
from denoise.mergers.search.conditioning import WINDOW_SAMPLES, WhitenedStream
from denoise.mergers.search.gating import Gate, gate_glitches
from denoise.training.model import Model

MAX_SLIDE_THRESHOLD = 7.0
"""Every slide is complete above this score, which noise reaches a few times per day."""
THRESHOLD_SLOPE = 1.3
"""Rise of the threshold per e-fold of slides. The noise trigger rate falls by a factor e per unit of score,
so above 1 each octave of slides costs less than the previous one."""
MAX_ZERO_LAG_THRESHOLD = -0.7
"""Upper bound on the threshold of zero lag and slide 1. A full chunk has at least ten triggers above it."""
TRANSIENT_OFFSET_SECONDS = 1.42
"""Position of a loud transient in the classified window: early in the searched range, as it may be an
inspiral."""
MIN_GLITCH_LOG_ODDS = 2.0
"""A transient that a filter fits is gated only from this glitch log-odds up. The score accounts for
the rest."""
MIN_FITTED_ENERGY_FRACTION = 0.4
"""Fraction of a transient's energy that the best filter must recover to count as a fit of it."""
SQUARED_SNR_BIAS = 8.0
"""Contribution of noise to a fitted waveform's squared SNR: about 1 per fitted parameter."""
MIN_ESTIMATED_TRIGGERS = 10
"""Top-ranked triggers of a `WindowSearcher` that get parameter estimates regardless of their score."""


def compute_slide_thresholds(seconds: float, slide_count: int) -> np.ndarray:
    """Return the score thresholds (slide_count + 1,) of zero lag and each slide, for a chunk of `seconds`.

    The threshold rises with each octave of the slide index. It is lower in a short chunk, so that it has
    triggers too.
    """
    octave = np.floor(np.log2(np.arange(slide_count + 1).clip(1)))
    log_chunk_count = octave * math.log(2) + math.log(min(seconds / MAX_CHUNK_SECONDS, 1))
    slopes = np.where(log_chunk_count < 0, 2, THRESHOLD_SLOPE)
    thresholds = (slopes * log_chunk_count).clip(max=MAX_SLIDE_THRESHOLD)
    thresholds[:2] = thresholds[:2].clip(max=MAX_ZERO_LAG_THRESHOLD)
    return thresholds


class Searcher:
    """Searches with a `SearchNetwork`, whose time slides reuse the filter outputs.

    Args:
        network: The model, on the device to use.
        masses: Bounds of a uniform prior on the component masses, or None for the network's own prior.
    """

    has_cheap_slides = True

    def __init__(self, network: SearchNetwork, masses: tuple[float, float] | None = None) -> None:
        self.network, self.detectors = network, len(network.preprocessing.detectors)
        self.filter_indices = torch.arange(len(network.log_prior)).to(network.device)
        self.log_prior = network.log_prior.detach()
        if masses is not None:
            self.filter_indices, self.log_prior = compute_mass_prior(
                self.log_prior, network.log_chirp_mass, masses
            )

    def get_max_slide_count(self, seconds: float) -> int:
        """Return the number of distinct time slides in a chunk of `seconds`."""
        return fast_slides.get_max_slide_count(seconds)

    @torch.inference_mode()
    def search(
        self, blocks: Sequence[Block], slide_count: int, thresholds: np.ndarray | None = None
    ) -> ChunkResult:
        """Search `blocks` at zero lag and in `slide_count` slides, down to `thresholds`.

        `thresholds` has shape (slide_count + 1,), and defaults to `compute_slide_thresholds`.
        """
        blocks = [block.select_detectors(self.detectors) for block in blocks]
        thresholds = (
            compute_slide_thresholds(sum(block.seconds for block in blocks), slide_count)
            if thresholds is None
            else thresholds
        )
        outputs = ChunkOutputs(self.network, self.filter_indices, self.log_prior, blocks)
        pairs = fast_slides.find_coincidences(outputs, thresholds)
        if not len(pairs.slide):
            return ChunkResult(
                pd.DataFrame(dict.fromkeys(COLUMNS, np.empty(0))).astype({"slide": int}), thresholds
            )
        candidates, starts = fast_slides.score_coincidences(outputs, pairs)
        table = pd.DataFrame(
            {"slide": pairs.slide.cpu().numpy(), **_build_trigger_columns(candidates, starts)}
        )
        return _build_chunk_result(table, thresholds)

    def gate_glitches(self, streams: Sequence[WhitenedStream]) -> list[Gate]:
        """Inpaint the loud glitches of `streams` in place, and return the gates."""
        return gate_glitches(streams, self._is_merger_like)

    @torch.inference_mode()
    def recover_waveforms(self, series: np.ndarray, merger_time: np.ndarray, asd: np.ndarray) -> np.ndarray:
        """Estimate the whitened signal in each window, assuming that it contains a merger.

        Args:
            series: Whitened windows, shape (n, detectors, 2048).
            merger_time: Seconds from the start of each window, from 1.3 to 1.8, shape (n,).
            asd: Shape (detectors, 1025), as in `Block`.

        Returns:
            Signals in the shape of `series`.
        """
        signal, supported = np.zeros_like(series), slice(self.detectors)
        inputs = map(self._to_tensor, (series[:, supported], merger_time, asd[supported]))
        signal[:, supported] = self._get_waveform_network().estimate_waveform(*inputs).cpu().numpy()
        # Take the shape from the network and the amplitude from the data. The network underestimates it at
        # high mass.
        shape = signal / np.linalg.norm(signal, axis=(1, 2), keepdims=True)
        snr = (shape * series).sum((1, 2), keepdims=True)
        return shape * np.sqrt((np.square(snr) - SQUARED_SNR_BIAS).clip(0))

    def _get_waveform_network(self) -> WaveformNetwork:
        return self.network

    @torch.inference_mode()
    def _is_merger_like(self, stream: WhitenedStream, time: float, energy: float) -> bool:
        window = stream.extract(round((time - TRANSIENT_OFFSET_SECONDS) * WHITENED_RATE_HZ), WINDOW_SAMPLES)
        filters, _ = self.network.filters(self._to_tensor(stream.get_filter(time).asd[None]))
        spectra = torch.fft.rfft(self._to_tensor(window[None, None]), norm="ortho")[..., FILTER_BINS]
        best = self.network.find_single_triggers(spectra, filters)
        return (
            best.glitch_logit.item() < MIN_GLITCH_LOG_ODDS
            and best.snr.item() ** 2 > MIN_FITTED_ENERGY_FRACTION * energy
        )

    def _to_tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.network.device)


class WindowSearcher(Searcher):
    """Searches with any classifier of 2 s windows, which is evaluated again for each slide.

    The classifier gives only a score, so the shipped network gates the data and estimates the trigger
    parameters.

    Args:
        model: The classifier.
        window: Range of merger times that it was trained on, in seconds from the start of a window.
    """

    has_cheap_slides = False

    def __init__(self, model: MergerClassifier, window: Sequence[float]) -> None:
        network = checkpoint.load(shipped.SCAN_CHECKPOINT).to(model.device)
        assert isinstance(network, SearchNetwork)
        super().__init__(network)
        self.model, self.detectors = model, len(model.preprocessing.detectors)
        self.window_start, self.hop_seconds = window[0], window[1] - window[0]

    def get_max_slide_count(self, seconds: float) -> int:
        return max(0, math.floor(seconds / self.hop_seconds) - 1)

    @torch.inference_mode()
    def search(
        self, blocks: Sequence[Block], slide_count: int, thresholds: np.ndarray | None = None
    ) -> ChunkResult:
        blocks = [block.select_detectors(self.detectors) for block in blocks]
        if thresholds is None:
            thresholds = compute_slide_thresholds(sum(block.seconds for block in blocks), slide_count)
            thresholds[:2] = -np.inf
        window_offsets = [np.arange(0, block.seconds, self.hop_seconds) for block in blocks]
        block_indices = np.repeat(np.arange(len(blocks)), list(map(len, window_offsets)))
        series = np.concatenate(
            [
                block.extract_windows(offsets - self.window_start)
                for block, offsets in zip(blocks, window_offsets, strict=True)
            ]
        )
        center_times = (
            np.concatenate(
                [block.start + offsets for block, offsets in zip(blocks, window_offsets, strict=True)]
            )
            + self.hop_seconds / 2
        )
        asds, tables = np.stack([block.asd for block in blocks]), []
        for slide in range(slide_count + 1):
            shifts = slide * np.array([0, -1, 1])[: series.shape[1]]
            rows = (np.arange(len(series))[:, None] + shifts) % len(series)
            scores = self._score_windows(series, rows, asds, block_indices[rows])
            tables.append(
                pd.DataFrame(
                    {
                        "slide": slide,
                        "time": center_times,
                        "time_L1": center_times[rows[:, 1]],
                        "score": scores,
                    }
                )
            )
        result = _build_chunk_result(
            pd.concat(tables, ignore_index=True).reindex(columns=COLUMNS), thresholds
        )

        triggers = result.triggers
        zero_lag = triggers[triggers["slide"] == 0]
        trigger_blocks = pd.Series(block_indices, center_times)[zero_lag["time"]]
        # Each injection has its own block, whose best trigger needs a time regardless of its score.
        is_top_ranked = ~trigger_blocks.duplicated().to_numpy() | (
            np.arange(len(zero_lag)) < MIN_ESTIMATED_TRIGGERS
        )
        needs_parameters = is_top_ranked | (zero_lag["score"] > 0).to_numpy()
        for label, (center_time, block_index) in zip(
            zero_lag.index[needs_parameters], trigger_blocks[needs_parameters].items(), strict=True
        ):
            for name, values in self._estimate_parameters(blocks[block_index], center_time).items():
                triggers.loc[label, name] = values[0]
        return result

    def _score_windows(
        self, series: np.ndarray, rows: np.ndarray, asds: np.ndarray, block_indices: np.ndarray
    ) -> np.ndarray:
        """Score the windows that `rows` (n, detectors) combine. `block_indices` selects their `asds`."""
        scores, detectors = np.empty(len(rows)), np.arange(rows.shape[1])
        for combination in np.unique(block_indices, axis=0):
            matching = np.flatnonzero((block_indices == combination).all(1))
            for batch in np.array_split(matching, math.ceil(len(matching) / self.model.scoring_batch_size)):
                inputs = map(self._to_tensor, (series[rows[batch], detectors], asds[combination, detectors]))
                scores[batch] = self.model.score(*inputs).cpu().numpy()
        return scores

    def _estimate_parameters(self, block: Block, center_time: float) -> dict[str, np.ndarray]:
        start = (
            round((center_time - block.start - sum(self.network.window) / 2) * WHITENED_RATE_HZ)
            / WHITENED_RATE_HZ
        )
        candidates = self.network.find_candidates(
            self._to_tensor(block.extract_windows(np.array([start]))), self._to_tensor(block.asd)
        )
        columns = _build_trigger_columns(candidates, np.array([[block.start + start]]))
        return {name: values for name, values in columns.items() if name != "score"}

    def _get_waveform_network(self) -> WaveformNetwork:
        return self.model if isinstance(self.model, WaveformNetwork) else self.network


def build_searcher(model: Model, masses: tuple[float, float] | None = None) -> Searcher:
    """Build the searcher for `model`.

    Args:
        masses: Bounds of a uniform prior on the component masses, in detector-frame solar masses.

    Raises:
        DenoiseError: If `model` was not trained for real strain, or does not support `masses`.
    """
    window = model.provenance.get("scan_window")
    if window is None or not isinstance(model, MergerClassifier):
        raise DenoiseError(
            f"This {model.spec['kind']} model was not trained for real strain, and would take glitches for "
            "mergers. Use the model of a run on `data=scan_windows`, such as coherent_scan or resnet_scan."
        )
    if isinstance(model, SearchNetwork):
        return Searcher(model, masses)
    if masses is not None:
        raise DenoiseError("This model's mass prior is fixed by its training. Omit --masses or --model.")
    return WindowSearcher(model, window)


def _build_trigger_columns(candidates: Candidates, starts: np.ndarray) -> dict[str, np.ndarray]:
    """Convert `candidates`, whose times are relative to `starts` (n, detectors), to trigger columns."""
    score, time, snr, chirp_mass = (field.cpu().double().numpy() for field in candidates)
    times = starts + time
    return {
        "time": times[:, 0],
        "time_L1": times[:, 1],
        "score": score,
        "snr": np.linalg.norm(snr, axis=1),
        "snr_H1": snr[:, 0],
        "snr_L1": snr[:, 1],
        "chirp_mass": chirp_mass,
        "delay_ms": 1e3 * (time[:, 1] - time[:, 0]),
    }


def _build_chunk_result(table: pd.DataFrame, thresholds: np.ndarray) -> ChunkResult:
    table = table[table["score"] >= thresholds[table["slide"]]]
    best = cluster_triggers(*(table[name].to_numpy() for name in ("time", "score", "slide")))
    return ChunkResult(table.iloc[best].reset_index(drop=True), thresholds)
