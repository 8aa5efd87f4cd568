"""The likelihood ratio of a merger against Gaussian noise, marginalized over filters, times and the sky."""

import math
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn

from denoise.mergers.dsp.backend import compute_squared_magnitude
from denoise.mergers.dsp.matched_filter import compute_coincident_power
from denoise.mergers.models.coherent.beams import (
    BAND_CENTER_HZ,
    DETECTOR_ORDERS,
    LAG_RATE_HZ,
    LAG_SECONDS,
    Beams,
    Steering,
)
from denoise.mergers.models.coherent.filters import FILTER_FREQUENCIES
from denoise.mergers.models.coherent.kernels import (
    apply_real_matrix,
    compute_log_sum_exp,
    convert_to_real_matrix,
)
from denoise.mergers.models.search.snr_series import SAMPLES_PER_TIME_BIN, SNR_RATE_HZ
from denoise.runtime.devices import get_constant, get_index_tensor

UPSAMPLED_RATE_HZ = 3 * LAG_RATE_HZ
"""The SNR series is interpolated to steps of 0.65 ms, about the timing error of a marginal merger."""
UPSAMPLING_FACTOR = UPSAMPLED_RATE_HZ // SNR_RATE_HZ
PEAK_SEARCH_RADIUS = SAMPLES_PER_TIME_BIN * UPSAMPLING_FACTOR // 2 + 2
"""Upsampled indices from the center of its time bin within which the reference detector's peak is searched.
"""
MARGINALIZED_OFFSETS = torch.arange(-2, 3)
"""Upsampled indices around that peak over which the likelihood is summed."""
KERNEL_RADIUS_SAMPLES = 4
NEARBY_BIN_OFFSETS = torch.arange(-3, 4)
"""Filters that match one merger peak up to 20 ms apart, and the other detector one time bin further."""
PRIOR_SECONDS = 0.5
"""Equal prior odds correspond to one merger in this time."""


class Evidence(NamedTuple):
    """Log-likelihood ratios against Gaussian noise, and point estimates, of n candidates."""

    coherent: Tensor
    """Coherent log-likelihood ratio of all detectors, shape (n,)."""
    without_virgo: Tensor
    """The same for H1 and L1 only."""
    single: Tensor
    """Single-detector log-likelihood ratios for the same filters, shape (n, detectors)."""
    posterior: Tensor
    """Posterior probability of each selected filter, shape (n, filters)."""
    best: Tensor
    """Index of the most probable selected filter, shape (n,)."""
    arrival: Tensor
    """Peak time of that filter in seconds after the center of its time bin, shape (n, detectors)."""
    snr: Tensor
    """SNR at that peak, shape (n, detectors)."""


def select_filters(power: Tensor, reference: Tensor, log_prior: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Select the `count` filters that match each of n candidates best.

    Args:
        power: Squared SNR in H1 and L1, shape (n, 2, `NEARBY_BIN_OFFSETS`, filters).
        reference: Index of the detector that sets the merger time, shape (n,).
        log_prior: Log prior of each filter, shape (filters,).

    Returns:
        The filter indices, and the offset of each one's peak from the candidate's time bin. Both have shape
        (n, count).
    """
    rows = torch.arange(len(power), device=power.device)
    joint = compute_coincident_power(power[rows, reference].mT, power[rows, 1 - reference].mT, 1).mT
    selected = (joint.amax(1) / 2 + log_prior).topk(min(count, len(log_prior)), sorted=False).indices
    return selected, joint[rows[:, None], :, selected].argmax(-1) + int(NEARBY_BIN_OFFSETS[1])


@cache
def get_snippet_offsets(detectors: int) -> Tensor:
    """Return the offsets in the SNR series, from the start of a time bin, that `Coincidence` reads."""
    radius = math.ceil(_get_upsampled_radius(detectors) / UPSAMPLING_FACTOR) + KERNEL_RADIUS_SAMPLES - 1
    return torch.arange(-radius, radius) + SAMPLES_PER_TIME_BIN // 2


class Coincidence(nn.Module):
    """Combines the detectors' SNR series coherently, with `beams` learned beams."""

    def __init__(self, beams: int) -> None:
        super().__init__()
        self.beams = Beams(beams)
        for detectors in 2, 3:
            self.register_buffer(f"interpolator{detectors}", _build_interpolator(detectors), persistent=False)

    def compute_steering(self) -> Steering:
        """Return the steering for equal sensitivities. `forward` applies each time-shifted candidate's
        own."""
        return self.beams(self.beams.delay.new_ones(len(DETECTOR_ORDERS[0])))

    def forward(
        self, snippets: Tensor, reference: Tensor, log_prior: Tensor, sensitivity: Tensor, steering: Steering
    ) -> Evidence:
        """Compute the evidence of n candidates.

        Args:
            snippets: Complex SNR (n, detectors, filters, `get_snippet_offsets`) around each filter's time
                bin.
            reference: Index of the reference detector, 0 or 1, shape (n,).
            log_prior: Log prior of the filters, shape (n, filters).
            sensitivity: Relative sensitivities, shape (n, detectors).
            steering: The result of `compute_steering`.
        """
        count, detectors = snippets.shape[:2]
        device, rows = snippets.device, torch.arange(count, device=snippets.device)
        snr = apply_real_matrix(snippets, self.get_buffer(f"interpolator{detectors}"))
        power, middle = compute_squared_magnitude(snr.detach()), _get_upsampled_radius(detectors)
        first = middle - PEAK_SEARCH_RADIUS
        peak = first + power[rows, reference, :, first : middle + PEAK_SEARCH_RADIUS + 1].argmax(-1)

        order = get_index_tensor(DETECTOR_ORDERS, device)[reference, :detectors]
        weighted = snr * sensitivity[..., None, None]
        indices = peak[..., None, None] + get_constant(MARGINALIZED_OFFSETS, device)[:, None]
        lagged = [
            weighted[rows, order[:, order_index]].gather(
                -1, (indices + _get_lag_offsets(order_index, device)).flatten(-2)
            )
            for order_index in range(detectors)
        ]
        by_time = torch.cat([each.unflatten(-1, (len(MARGINALIZED_OFFSETS), -1)) for each in lagged], -1)
        time_prior = -math.log(UPSAMPLED_RATE_HZ * PRIOR_SECONDS)
        by_filter = steering.marginalize_candidates(by_time, reference, sensitivity) + log_prior + time_prior

        coherent = by_filter.logsumexp(-1)
        with torch.no_grad():
            without_virgo = coherent
            if detectors > 2:
                in_ligo = by_time[..., : len(LAG_SECONDS[0]) + len(LAG_SECONDS[1])]
                ligo_evidence = steering.marginalize_candidates(in_ligo, reference, sensitivity[:, :2])
                without_virgo = (ligo_evidence + log_prior + time_prior).logsumexp(-1)
            variance = self.beams.log_variance.exp()
            single_detector = (
                compute_log_sum_exp(power * (variance / (1 + variance) / 2)) - variance.log1p() + time_prior
            )
            best = by_filter.argmax(-1)
            arrival, peak_power = self._find_peaks(power[rows, :, best], peak[rows, best], reference)
        return Evidence(
            coherent,
            without_virgo,
            (single_detector + log_prior.detach()[:, None]).logsumexp(-1),
            (by_filter - coherent[:, None]).exp().detach(),
            best,
            (arrival - middle) / UPSAMPLED_RATE_HZ,
            peak_power.sqrt(),
        )

    @staticmethod
    def _find_peaks(power: Tensor, peak: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
        """Return the upsampled index and the power of each detector's peak within the light travel time of
        `peak`.
        """
        detectors, device = power.shape[1], power.device
        max_delays = torch.stack(
            [_get_lag_offsets(order_index, device)[-1] for order_index in range(detectors)]
        )
        allowed = max_delays[get_index_tensor(DETECTOR_ORDERS, device)[reference, :detectors]]
        distance = (torch.arange(power.shape[-1], device=device) - peak[:, None, None]).abs()
        peak_power, index = (power * (distance <= allowed[..., None])).max(-1)
        return index, peak_power


@cache
def _get_lag_offsets(order_index: int, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        return (LAG_SECONDS[order_index] * UPSAMPLED_RATE_HZ).round().long().to(device)


def _get_upsampled_radius(detectors: int) -> int:
    return (
        PEAK_SEARCH_RADIUS
        + int(MARGINALIZED_OFFSETS[-1])
        + round(float(LAG_SECONDS[detectors - 1][-1]) * UPSAMPLED_RATE_HZ)
    )


def _build_interpolator(detectors: int) -> Tensor:
    """Build the real matrix that upsamples a snippet with a Lanczos kernel centered on `BAND_CENTER_HZ`.

    It also undoes the heterodyning of the SNR series.
    """
    radius = _get_upsampled_radius(detectors)
    sampled = (get_snippet_offsets(detectors) - (SAMPLES_PER_TIME_BIN - 1) / 2) / SNR_RATE_HZ
    lag = torch.arange(-radius, radius + 1)[:, None] / UPSAMPLED_RATE_HZ - sampled
    kernel = (lag * SNR_RATE_HZ).sinc() * (lag * SNR_RATE_HZ / KERNEL_RADIUS_SAMPLES).clamp(-1, 1).sinc()
    angle = 2 * math.pi * (BAND_CENTER_HZ * lag + FILTER_FREQUENCIES[0] * sampled)
    return convert_to_real_matrix(kernel * torch.polar(torch.ones_like(angle), angle)).flatten(0, 1)
