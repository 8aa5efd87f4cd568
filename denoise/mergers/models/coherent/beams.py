"""The second layer: beamforming. A beam sums the detectors with the delays and phases of one source."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from denoise.mergers.dsp.backend import compute_squared_magnitude
from denoise.mergers.models.coherent.kernels import (
    apply_grouped_linear,
    compute_log_sum_exp,
    convert_to_real_matrix,
)
from denoise.mergers.sim.detectors import get_sky_table
from denoise.runtime.devices import get_constant

LAG_RATE_HZ = 512
DETECTOR_ORDERS = ((0, 1, 2), (1, 0, 2))
"""For H1 and for L1 as the reference detector: the indices of it, of the other LIGO detector and of V1."""
LAG_SECONDS = tuple(torch.arange(-max_lag, max_lag + 1) / LAG_RATE_HZ for max_lag in (0, 7, 16))
"""Lags after the reference time at which the SNR is sampled, for each position in `DETECTOR_ORDERS`."""
BAND_CENTER_HZ = 150.0
"""Frequency about which the SNR is interpolated between lags."""


def compute_beam_evidence(beams: Tensor, log_weight: Tensor, power_scale: Tensor | None = None) -> Tensor:
    """Compute the terms (..., beams) of the sky marginalization: log prior weight plus log-likelihood ratio.

    Args:
        beams: Real and imaginary parts of the beam outputs, shape (..., 2, beams).
        log_weight: Log prior weight of each beam, broadcastable to (..., beams).
        power_scale: Factor that normalizes the squared outputs, if the steering weights do not.
    """
    real, imaginary = beams.unbind(-2)
    if power_scale is None:  # one pass fewer over the largest tensor of the network
        return torch.addcmul(log_weight, real, real).addcmul_(imaginary, imaginary)
    return torch.addcmul(log_weight, (real * real).addcmul_(imaginary, imaginary), power_scale)


class Steering(NamedTuple):
    """The beams' steering matrices and prior for one set of detector sensitivities."""

    weights: Tensor
    """Shape (2 references, 2 × beams, 2 × lags). Real and imaginary parts are interleaved in the input, and
    concatenated in the output.
    """
    bias: Tensor
    """Log prior weight of each beam, including the normalization of its likelihood. Shape (beams,)."""
    arrival: Tensor
    """Seconds from the reference detector's merger time to H1's, shape (2 references, beams)."""
    power_fractions: Tensor
    """Each detector's fraction of a beam's power, shape (beams, detectors)."""

    def steer(self, lagged: Tensor) -> Tensor:
        """Convert interleaved SNR (batch, 2 references, ..., 2 × lags) to beams (batch, 2, ..., 2 parts,
        beams).
        """
        return apply_grouped_linear(lagged.movedim(1, -2), self.weights).movedim(-2, 1).unflatten(-1, (2, -1))

    def apply_adjoint(self, beams: Tensor) -> Tensor:
        """Apply the adjoint of `steer` to `beams`. Return complex values (batch, 2 references, ..., lags)."""
        lagged = apply_grouped_linear(beams.flatten(-2).movedim(1, -2), self.weights.mT).movedim(-2, 1)
        return torch.view_as_complex(lagged.unflatten(-1, (-1, 2)))

    def marginalize_over_sky(self, lagged: Tensor) -> Tensor:
        """Marginalize the input of `steer` over the sky. Return log-likelihood ratios (batch, 2, ...)."""
        evidence = compute_beam_evidence(self.steer(lagged), self.bias).movedim(1, -2)  # the memory order
        return compute_log_sum_exp(evidence).movedim(-1, 1)

    def marginalize_candidates(self, lagged: Tensor, reference: Tensor, sensitivity: Tensor) -> Tensor:
        """Marginalize over the sky and time, for candidates that each have their own detector sensitivities.

        The steering must have been computed for equal sensitivities.

        Args:
            lagged: Complex SNR (n, filters, times, lags), multiplied by each detector's `sensitivity`.
            reference: Index of each candidate's reference detector, shape (n,).
            sensitivity: Relative sensitivities, shape (n, detectors).

        Returns:
            Log-likelihood ratios (n, filters), summed over the beams and the times.
        """
        # The prior of a direction is proportional to the detectors' sensitive volume.
        network_power = sensitivity.square() @ self.power_fractions[:, : sensitivity.shape[1]].T
        log_weight = (self.bias + 1.5 * network_power.log()).log_softmax(-1) + self.bias.logsumexp(0)
        parts = torch.view_as_real(lagged).flatten(-2)
        weights = self.weights[..., : parts.shape[-1]]

        def sum_beams(beams: Tensor, rows: Tensor | slice) -> Tensor:
            evidence = compute_beam_evidence(
                beams.unflatten(-1, (2, -1)),
                log_weight[rows, None, None],
                1 / network_power[rows, None, None],
            )
            return compute_log_sum_exp(evidence.flatten(-2))

        if not lagged.is_cpu:  # grouping by reference detector would synchronize with the host
            return sum_beams(torch.einsum("nftl,nbl->nftb", parts, weights[reference]), slice(None))
        evidence = network_power.new_empty(lagged.shape[:2])
        for detector, matrix in enumerate(weights):
            rows = (reference == detector).nonzero()[:, 0]
            if len(rows):
                evidence[rows] = sum_beams(
                    apply_grouped_linear(parts[rows][..., None, :], matrix[None])[..., 0, :], rows
                )
        return evidence

    def estimate_delay_to_h1(self, lagged: Tensor, reference: Tensor) -> Tensor:
        """Return the posterior mean delay (batch,) in seconds from the `reference` detector (batch,) to H1.

        `lagged` is the interleaved SNR (batch, 2 × lags) of one proposal per sample.
        """
        posterior = compute_beam_evidence(self.steer(lagged[:, None].expand(-1, 2, -1)), self.bias).softmax(
            -1
        )
        return (posterior * self.arrival).sum(-1).gather(1, reference[:, None])[:, 0]


class Beams(nn.Module):
    """`count` learned beams. A beam's power plus its bias is the log-likelihood ratio for a Gaussian
    amplitude.
    """

    def __init__(self, count: int) -> None:
        super().__init__()
        self.response = nn.Parameter(torch.ones(count, 3, 2))
        self.delay = nn.Parameter(torch.zeros(count, 3))
        """In units of one lag, so that the same learning rate suits it."""
        self.log_weight = nn.Parameter(torch.zeros(count))
        self.log_variance = nn.Parameter(torch.tensor(math.log(20.0)))

    @torch.no_grad()
    def load_pretrained(self) -> None:
        """Initialize the beams with isotropic directions and inclinations."""
        count = len(self.delay)
        plus, cross, delay = (column[:count] for column in get_sky_table())
        cos_inclination = np.linspace(-1, 1, count)[:, None]
        response = plus * (1 + cos_inclination**2) / 2 - 1j * cross * cos_inclination
        self.response.copy_(
            torch.view_as_real(torch.from_numpy(response / np.abs(response).max(1, keepdims=True)))
        )
        self.delay.copy_(torch.from_numpy(delay * LAG_RATE_HZ))

    def forward(self, sensitivity: Tensor) -> Steering:
        """Compute the steering for the first detectors, whose relative `sensitivity` has shape
        (detectors,)."""
        detectors = len(sensitivity)
        response = torch.view_as_complex(self.response)[:, :detectors] * sensitivity
        response = response / torch.linalg.vector_norm(response, dim=1, keepdim=True)
        variance = self.log_variance.exp()
        gain = response.conj() * (variance / (1 + variance) / 2).sqrt()
        weights = []
        for order in DETECTOR_ORDERS:
            parts = []
            for detector, lags in zip(order[:detectors], LAG_SECONDS, strict=False):
                offset = (
                    self.delay[:, detector]
                    - self.delay[:, order[0]]
                    - get_constant(lags, sensitivity.device)[:, None] * LAG_RATE_HZ
                )
                angle, kernel = 2 * math.pi * BAND_CENTER_HZ / LAG_RATE_HZ * offset, offset.sinc()
                parts.append(torch.complex(kernel * angle.cos(), kernel * angle.sin()) * gain[:, detector])
            weights.append(convert_to_real_matrix(torch.cat(parts).T).transpose(0, 1).flatten(0, 1))
        bias = self.log_weight.log_softmax(0) - variance.log1p()
        arrival = (self.delay[:, :1] - self.delay[:, :2]).T / LAG_RATE_HZ
        return Steering(torch.stack(weights), bias, arrival, compute_squared_magnitude(response))
