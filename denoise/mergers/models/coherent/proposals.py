"""Hard attention: a coarse matched filter on H1 and L1 selects the times and filters to evaluate
coherently."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from denoise.mergers.constants import WINDOW_SECONDS
from denoise.mergers.dsp.backend import compute_squared_magnitude
from denoise.mergers.dsp.matched_filter import compute_coincident_power
from denoise.mergers.models.coherent.kernels import compute_log_sum_exp
from denoise.runtime.devices import get_constant

PROPOSAL_RATE_HZ = 256
"""Rate of the complex SNR series. It covers 20 to 276 Hz, which holds nearly all of the SNR."""
PROPOSAL_SAMPLE_COUNT = int(WINDOW_SECONDS * PROPOSAL_RATE_HZ)
MAX_DELAY_SAMPLES = 3
"""Light travel time from H1 to L1 (10 ms), rounded up."""
NEIGHBOR_OFFSETS = MAX_DELAY_SAMPLES + torch.arange(-1, 2)
RINGDOWN_SAMPLES = 8
PARTNER_WEIGHT = 0.85
"""Weight of the other detector's power, which is biased high as a maximum over delays."""
LOG_ODDS_PER_POWER = 0.45
OUTPUTS_PER_CPU_BATCH = 1 << 19


class Proposals(NamedTuple):
    """Candidate times and filters, with H1 and L1 each as the reference detector that sets the merger
    time."""

    step: Tensor
    """Index of the reference detector's merger time at `PROPOSAL_RATE_HZ`, shape (batch, 2 references,
    peaks).
    """
    filter: Tensor
    """Filter indices, shape (batch, 2 references, peaks, filters)."""
    offset: Tensor
    """Fraction of a sample by which each filter peaks after `step`, in the shape of `filter`."""
    incoherent_evidence: Tensor
    """Log-odds of the proposal, of all filters at its time, and of the window. Shape (*`filter`.shape, 3)."""


@dataclass(frozen=True)
class Proposer:
    """Selects the `filters_per_peak` best filters at each of the `peaks` highest peaks in time."""

    window: tuple[float, float]
    """The merger times to search, in seconds."""
    seconds: float
    """Duration of the filtered data, up to the end of the window."""
    peaks: int
    filters_per_peak: int

    @torch.no_grad()
    def __call__(self, spectra: Tensor, filters: Tensor, log_prior: Tensor) -> Proposals:
        """Propose for whitened `spectra` (batch, detectors, bins) and conjugated `filters` (detectors, count,
        bins).
        """
        begin, end = (round(edge * PROPOSAL_RATE_HZ) for edge in self.window)
        length = round(self.seconds * PROPOSAL_RATE_HZ)
        first = max(0, min(end + RINGDOWN_SAMPLES, PROPOSAL_SAMPLE_COUNT) - length)
        data = torch.fft.ifft(spectra[:, :2, :PROPOSAL_SAMPLE_COUNT], norm="ortho")[
            ..., first : first + length
        ]
        data = torch.fft.fft(data, norm="ortho")
        truncated = _truncate_filters(
            filters[:2, :, :PROPOSAL_SAMPLE_COUNT], length, (begin + end) // 2 - first
        )
        searched = slice(begin - first - MAX_DELAY_SAMPLES, end - first + MAX_DELAY_SAMPLES)

        size = math.ceil(OUTPUTS_PER_CPU_BATCH / truncated.numel()) if data.is_cpu else 256
        powers = (
            compute_squared_magnitude(
                torch.fft.ifft(chunk[:, :, None] * truncated, norm="forward")[..., searched]
            )
            for chunk in data.split(size)
        )
        batches = [self._select_peaks(power, log_prior) for power in powers]
        step, filter_index, neighbor_power, log_odds, time_log_odds, max_log_odds = map(
            torch.cat, zip(*batches, strict=True)
        )
        evidence_terms = log_odds, time_log_odds, max_log_odds.logsumexp((1, 2))[:, None, None, None]
        incoherent_evidence = torch.stack(torch.broadcast_tensors(*evidence_terms), -1)
        return Proposals(
            step + begin,
            filter_index,
            _interpolate_peak_offset(*neighbor_power.unbind(-1)),
            incoherent_evidence,
        )

    def _select_peaks(self, power: Tensor, log_prior: Tensor) -> tuple[Tensor, ...]:
        """Select the best filters at the highest peaks in time of `power` (batch, 2, filters, times).

        Returns:
            The time indices and the filter indices; the power before, at and after each peak; its log-odds
            and those of all filters at its time; and the maximum log-odds at every time.
        """
        joint = compute_coincident_power(power, power.flip(1), MAX_DELAY_SAMPLES, PARTNER_WEIGHT)
        joint += log_prior[:, None]
        max_log_odds = _reduce_max_over_filters(joint)
        is_peak = max_log_odds == functional.max_pool1d(max_log_odds, 3, 1, 1)
        step = torch.where(is_peak, max_log_odds, max_log_odds - 1e3).topk(self.peaks, sorted=False).indices
        at_peaks = joint.mT.gather(2, step[..., None].expand(-1, -1, -1, len(log_prior)))
        log_odds, filter_index = at_peaks.topk(self.filters_per_peak, sorted=False)
        indices = (filter_index * power.shape[-1] + step[..., None])[..., None] + get_constant(
            NEIGHBOR_OFFSETS, step.device
        )
        neighbor_power = power.flatten(2).gather(2, indices.flatten(2)).view_as(indices)
        return (
            step,
            filter_index,
            neighbor_power,
            log_odds,
            compute_log_sum_exp(at_peaks)[..., None],
            max_log_odds,
        )


def _truncate_filters(filters: Tensor, length: int, before_merger: int) -> Tensor:
    """Truncate `filters` to `length` samples, and scale them so that their output power is in log-odds."""
    taps = torch.fft.ifft(filters)  # time runs backwards in these, as they are conjugated
    kept = functional.pad(taps[..., :before_merger], (0, length - before_merger - RINGDOWN_SAMPLES))
    spectra = torch.fft.fft(torch.cat([kept, taps[..., -RINGDOWN_SAMPLES:]], -1))
    return (
        spectra * (2 * LOG_ODDS_PER_POWER / compute_squared_magnitude(spectra).sum(-1, keepdim=True)).sqrt()
    )


def _reduce_max_over_filters(values: Tensor) -> Tensor:
    """Return `values.amax(2)`, computed four times faster by channels-last pooling."""
    as_image = values.flatten(0, 1)[:, :, None].permute(0, 3, 1, 2)
    return functional.max_pool2d(as_image, (values.shape[2], 1)).view(*values.shape[:2], -1)


def _interpolate_peak_offset(before: Tensor, at: Tensor, after: Tensor) -> Tensor:
    """Return the vertex of the parabola through three values, in samples from the middle one."""
    return (
        ((after - before) / (2 * (2 * at - before - after)).clamp_min(1e-3)).nan_to_num().clamp(-0.75, 0.75)
    )
