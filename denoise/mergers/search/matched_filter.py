"""The classical baseline: a coincident matched filter on H1 and L1."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from denoise.mergers.constants import WHITENED_RATE_HZ, WINDOW_SECONDS
from denoise.mergers.dsp.backend import compute_squared_magnitude
from denoise.mergers.dsp.matched_filter import compute_coincident_power, compute_snr_series, whiten_templates
from denoise.mergers.dsp.time_shift import compute_delay_phasors
from denoise.mergers.dsp.whitening import compute_whitening_gain
from denoise.mergers.sim.templates import TemplateBank

BIN_COUNT = int(WHITENED_RATE_HZ * WINDOW_SECONDS) // 2
MAX_DELAY_SAMPLES = 11
"""Light travel time from H1 to L1 (10 ms), rounded up."""
SHORTLIST_SIZE = 32
TEMPLATES_PER_BATCH = 64
"""Templates whose SNR series fit a CPU's cache."""


class Match(NamedTuple):
    """The best template of each sample."""

    score: Tensor
    """(batch,): the sum of both detectors' squared SNRs, plus twice the template's log prior."""
    waveform: Tensor
    """(batch, 2, 2048): the best template, with each detector's own time, phase and amplitude."""


class MatchedFilter:
    """A coincident matched-filter search of whitened 2 s samples.

    All templates are filtered at a quarter of the sample rate, and only the best `SHORTLIST_SIZE` at the full
    rate.

    Args:
        bank: The templates and their prior.
        asd: ASDs in 1/√Hz that whitened the data, shape (detectors, bins) at 0.5 Hz, with H1 and L1 first.
        window: Range of merger times to search, in seconds from the start of a sample.
    """

    def __init__(self, bank: TemplateBank, asd: Tensor, window: tuple[float, float]) -> None:
        gain = compute_whitening_gain(asd[:2], WINDOW_SECONDS)[:, :BIN_COUNT] * asd.min()
        self.templates, _ = whiten_templates(bank.spectra[:, :BIN_COUNT].to(asd.device), gain)
        self.filters = (self.templates.conj() * math.sqrt(2)).resolve_conj()
        self.prior_term = 2 * (bank.prior / bank.prior.mean()).log().to(asd.device)
        self.window = window

    def compute_snr(self, series: Tensor, indices: Tensor | slice) -> Tensor:
        """Compute the complex SNR (2, templates, 2048) of one sample (2, 2048), for the templates at
        `indices`."""
        spectra = torch.fft.rfft(series, norm="ortho")[:, None, :BIN_COUNT]
        return compute_snr_series(spectra, self.filters[:, indices], 2 * BIN_COUNT)

    def __call__(self, series: Tensor) -> Match:
        """Search whitened `series` of shape (batch, detectors, 2048)."""
        return Match(*map(torch.stack, zip(*map(self._search_sample, series[:, :2]), strict=True)))

    def _search_sample(self, series: Tensor) -> tuple[Tensor, Tensor]:
        indices = self._select_shortlist(series)
        snr = self.compute_snr(series, indices)
        first, power, coincident_power = self.find_coincident_power(snr, 1)
        best, time = divmod(
            int((coincident_power + self.prior_term[indices, None]).argmax()), coincident_power.shape[1]
        )
        l1_time = time + int(power[1, best, time : time + 2 * MAX_DELAY_SAMPLES + 1].argmax())
        times = torch.tensor([first + time + MAX_DELAY_SAMPLES, first + l1_time], device=series.device)
        delay = compute_delay_phasors(
            torch.arange(BIN_COUNT, device=series.device) / WINDOW_SECONDS, times / WHITENED_RATE_HZ
        )
        fitted = self.templates[:, indices[best]] * snr[[0, 1], best, times][:, None] * delay / math.sqrt(2)
        return coincident_power[best, time] + self.prior_term[indices[best]], torch.fft.irfft(
            fitted, 2 * BIN_COUNT, norm="ortho"
        )

    def _select_shortlist(self, series: Tensor) -> Tensor:
        band = slice(40, 40 + BIN_COUNT // 2)
        spectra = torch.fft.rfft(series, norm="ortho")[:, None, band]
        peak_powers = [
            self.find_coincident_power(compute_snr_series(spectra, filters), 4)[2].amax(1)
            for filters in self.filters[..., band].split(TEMPLATES_PER_BATCH, 1)
        ]
        return (
            (torch.cat(peak_powers) + self.prior_term).topk(min(SHORTLIST_SIZE, len(self.prior_term))).indices
        )

    def find_coincident_power(self, snr: Tensor, stride: int) -> tuple[int, Tensor, Tensor]:
        """Return the first index, both detectors' powers from there, and H1's plus L1's maximum within the
        delay."""
        delay = math.ceil(MAX_DELAY_SAMPLES / stride)
        first, last = (round(edge * WHITENED_RATE_HZ / stride) for edge in self.window)
        cropped = snr[..., first - delay : last + delay]
        power = compute_squared_magnitude(cropped)
        return (first - delay, power, compute_coincident_power(power[0], power[1], delay))
