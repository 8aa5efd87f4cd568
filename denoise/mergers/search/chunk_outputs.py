"""Filter outputs and glitch log-odds of the search network over one chunk. All time slides share them."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from denoise.mergers.constants import WHITENED_RATE_HZ, WINDOW_SECONDS
from denoise.mergers.dsp.matched_filter import compute_sliding_max, compute_snr_series
from denoise.mergers.dsp.time_shift import compute_delay_phasors
from denoise.mergers.models.coherent.filters import FILTER_BINS, FILTER_FREQUENCIES
from denoise.mergers.models.search.network import SearchNetwork
from denoise.mergers.models.search.snr_series import (
    SNR_RATE_HZ,
    TIME_BIN_RATE_HZ,
    compute_binned_power,
    compute_clipping_gain,
)
from denoise.mergers.models.search.triggers import (
    TRIGGER_LEVEL,
    TRIGGER_RADIUS_BINS,
    compute_ringing_log_odds,
)
from denoise.mergers.search.chunk import CONTEXT_SECONDS, Block
from denoise.runtime.devices import get_constant

MARGIN_BINS = 12
"""Time bins kept on each side of a block, for the candidates at its ends."""
FILTER_PREMERGER_SECONDS = 1.625
"""Part of a filter's 2 s that precedes the merger."""
WINDOW_MERGER_BIN = round(FILTER_PREMERGER_SECONDS * TIME_BIN_RATE_HZ)
"""Index of a time bin within the window that is extracted around it."""
MAX_HOP_SECONDS = 6
"""Maximum output of one overlap-save FFT."""
OUTPUTS_PER_BATCH, FILTERS_PER_BATCH = 1 << 17, 32
"""Batch sizes that fit a CPU's cache."""
TRIGGERS_PER_BATCH = 8


class ChunkOutputs:
    """The outputs for all blocks, concatenated with their margins along one axis of time bins."""

    power: Tensor
    """Maximum squared SNR in each time bin times `gain`, shape (detectors, filters, time bins)."""
    level: Tensor
    """Maximum over filters of half the unclipped power plus the log prior, shape (detectors, time bins)."""
    gain: Tensor
    """SNR clipping factor on the power, shape (detectors, time bins)."""
    glitch_log_odds: Tensor
    """See `SearchNetwork.compute_glitch_log_odds`. Shape (detectors, time bins)."""
    filters: Tensor
    """Filters whitened by each distinct ASD, shape (ASDs, detectors, filters, frequency bins)."""
    sensitivity: Tensor
    """Shape (ASDs, detectors)."""
    asd_indices: Tensor
    """Index of the ASD of each time bin."""
    times: np.ndarray
    """Start of each time bin in seconds."""
    bin_indices: Tensor
    """Ascending indices of the time bins that are not in a margin."""

    def __init__(
        self, network: SearchNetwork, filter_indices: Tensor, log_prior: Tensor, blocks: Sequence[Block]
    ) -> None:
        """Run the network's filters at `filter_indices`, whose prior is `log_prior`, over `blocks`."""
        self.network, self.filter_indices, self.log_prior = network, filter_indices, log_prior
        device = network.device
        index_by_asd: dict[bytes, int] = {}
        asd_indices = [index_by_asd.setdefault(block.asd.tobytes(), len(index_by_asd)) for block in blocks]
        asds = (blocks[asd_indices.index(asd_index)].asd for asd_index in index_by_asd.values())
        filters, sensitivity = zip(*(network.filters(self._to_tensor(asd)) for asd in asds), strict=True)
        self.filters, self.sensitivity = torch.stack(filters)[:, :, filter_indices], torch.stack(sensitivity)

        block_bins = [
            np.arange(-MARGIN_BINS, math.ceil(block.seconds * TIME_BIN_RATE_HZ) + MARGIN_BINS)
            for block in blocks
        ]
        spans = [slice(*edges) for edges in pairwise([0, *accumulate(map(len, block_bins))])]
        block_indices = np.repeat(range(len(blocks)), list(map(len, block_bins)))
        seconds = np.concatenate(block_bins) / TIME_BIN_RATE_HZ
        self.asd_indices = torch.as_tensor(np.array(asd_indices)[block_indices], device=device)
        self.times = np.array([block.start for block in blocks])[block_indices] + seconds
        self.bin_indices = torch.cat(
            [torch.arange(span.start + MARGIN_BINS, span.stop - MARGIN_BINS) for span in spans]
        ).to(device)
        self._series = self._to_tensor(np.concatenate([block.series for block in blocks], 1))
        block_offsets = np.cumsum([0, *(block.series.shape[1] for block in blocks)])[block_indices]
        self._window_starts = torch.as_tensor(
            block_offsets + (CONTEXT_SECONDS + seconds - FILTER_PREMERGER_SECONDS) * WHITENED_RATE_HZ
        ).to(device)

        self.power = torch.empty(len(self._series), len(filter_indices), len(block_indices), device=device)
        self.level, self.gain = torch.empty(2, len(self._series), len(block_indices), device=device)
        for block, asd_index, span in zip(blocks, asd_indices, spans, strict=True):
            for detector, series in enumerate(self._to_tensor(block.series)):
                self._filter_block(detector, span, series, self.filters[asd_index, detector])
        self.glitch_log_odds = self._compute_glitch_log_odds()

    def extract_spectra(self, detector: Tensor, bin_index: Tensor) -> Tensor:
        """Return spectra (..., frequency bins) of 2 s windows that have `bin_index` (...) at
        `WINDOW_MERGER_BIN`."""
        start = self._window_starts[bin_index]
        windows = self._series.unfold(1, int(WINDOW_SECONDS * WHITENED_RATE_HZ), 1)[detector, start.long()]
        phasors = compute_delay_phasors(
            get_constant(FILTER_FREQUENCIES, start.device), -start.frac().float() / WHITENED_RATE_HZ
        )
        return torch.fft.rfft(windows, norm="ortho")[..., FILTER_BINS] * phasors

    def _filter_block(self, detector: int, span: slice, series: Tensor, filters: Tensor) -> None:
        power = self.power[detector, :, span]
        _fill_binned_power(series, filters, power)
        parts = zip(self.log_prior.split(FILTERS_PER_BATCH), power.split(FILTERS_PER_BATCH), strict=True)
        levels = [torch.add(log_prior[:, None], rows, alpha=0.5).amax(0) for log_prior, rows in parts]
        self.level[detector, span] = torch.stack(levels).amax(0)
        self.gain[detector, span] = gain = compute_clipping_gain(power.amax(0))
        if gain.min() < 1:
            power *= gain

    def _compute_glitch_log_odds(self) -> Tensor:
        """Return the glitch log-odds of the nearest single-detector trigger, shape (detectors, time bins)."""
        level, log_odds = self.level, compute_ringing_log_odds(self.level)
        detector, bin_index = (
            (
                (level == compute_sliding_max(level, TRIGGER_RADIUS_BINS, padded=True))
                & (level > TRIGGER_LEVEL)
            )
            .nonzero()
            .T
        )
        if not len(bin_index):
            return log_odds
        power = self.power[detector, :, bin_index] / self.gain[detector, bin_index, None]
        filters = self.filters[self.asd_indices[bin_index], detector, (power / 2 + self.log_prior).argmax(1)]
        inputs = (
            self.extract_spectra(detector, bin_index),
            filters,
            torch.full_like(bin_index, WINDOW_MERGER_BIN),
        )
        inspected = map(
            self.network.inspect_triggers,
            *(tensor.split(TRIGGERS_PER_BATCH) for tensor in inputs),
            strict=True,
        )
        trigger_log_odds = self.network.compute_glitch_log_odds(
            torch.cat([glitch_logit for *_, glitch_logit in inspected])
        )
        for offset in sorted(range(-TRIGGER_RADIUS_BINS, TRIGGER_RADIUS_BINS + 1), key=abs, reverse=True):
            log_odds[detector, (bin_index + offset).clamp(0, level.shape[1] - 1)] = trigger_log_odds
        return log_odds

    def _to_tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.network.device)


def _fill_binned_power(series: Tensor, filters: Tensor, power: Tensor) -> None:
    """Fill one detector's `power` (filters, time bins) from a block's `series`, by overlap-save."""
    bin_count = power.shape[1]
    count = math.ceil(bin_count / TIME_BIN_RATE_HZ / MAX_HOP_SECONDS)
    hop = math.ceil(bin_count / TIME_BIN_RATE_HZ / count)
    seconds = hop + round(WINDOW_SECONDS)
    first = round(
        (CONTEXT_SECONDS - MARGIN_BINS / TIME_BIN_RATE_HZ - FILTER_PREMERGER_SECONDS) * WHITENED_RATE_HZ
    )
    padded = functional.pad(series[first:], (0, count * seconds * WHITENED_RATE_HZ))
    segments = padded.unfold(0, seconds * WHITENED_RATE_HZ, hop * WHITENED_RATE_HZ)[:count]
    band = slice(*(round(edge * seconds / WINDOW_SECONDS) for edge in (FILTER_BINS.start, FILTER_BINS.stop)))
    spectra = torch.fft.rfft(segments, norm="ortho")[:, band] * math.sqrt(2)

    premerger_samples = round(FILTER_PREMERGER_SECONDS * SNR_RATE_HZ)
    taps = torch.fft.ifft(filters, norm="ortho")
    gap = taps.new_zeros(len(taps), hop * SNR_RATE_HZ)
    responses = torch.fft.fft(
        torch.cat([taps[:, :premerger_samples], gap, taps[:, premerger_samples:]], 1), norm="ortho"
    )
    size = math.ceil(OUTPUTS_PER_BATCH / spectra.numel()) if series.is_cpu else len(filters)
    for response, rows in zip(responses.split(size), power.split(size), strict=True):
        snr = compute_snr_series(spectra, response[:, None])
        outputs = snr[..., premerger_samples : premerger_samples + hop * SNR_RATE_HZ]
        rows.copy_(compute_binned_power(outputs).flatten(1)[:, :bin_count])
