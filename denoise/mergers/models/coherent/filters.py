"""The first layer: learned complex filters, applied in the frequency domain."""

import torch
from torch import Tensor, nn

from denoise.mergers.constants import WINDOW_SECONDS
from denoise.mergers.dsp.matched_filter import whiten_templates
from denoise.mergers.sim.populations import PopulationSpec
from denoise.mergers.sim.templates import get_template_bank

FILTER_BINS = slice(40, 808)
"""Bins of a 2 s spectrum that the filters cover: 20 to 404 Hz."""
FILTER_FREQUENCIES = torch.arange(FILTER_BINS.start, FILTER_BINS.stop) / WINDOW_SECONDS
KNOT_COUNT = 12


def build_smooth_basis(count: int) -> Tensor:
    """Return Gaussian basis functions (`count`, bins) that sum to 1. They are denser at low frequencies,
    where a waveform's phase changes fastest.
    """
    warped = FILTER_FREQUENCIES**-0.5
    position = (warped - warped[0]) / (warped[-1] - warped[0]) * (count - 1)
    return (-((position - torch.arange(count)[:, None]) ** 2)).clamp_min(-30).softmax(0)


class Filters(nn.Module):
    """`count` filters, each a template of `population` times a learned smooth amplitude and phase correction.

    They are stored unwhitened and whitened in each call, so the same weights apply to any noise spectrum.
    """

    start: Tensor
    smooth_basis: Tensor

    def __init__(self, count: int, population: PopulationSpec) -> None:
        super().__init__()
        self.population = population
        self.register_buffer("start", torch.ones(count, len(FILTER_FREQUENCIES), 2, dtype=torch.float16))
        self.change = nn.Parameter(torch.zeros(2, count, KNOT_COUNT))
        self.log_prior = nn.Parameter(torch.zeros(count))
        self.register_buffer("smooth_basis", build_smooth_basis(KNOT_COUNT), persistent=False)

    def load_pretrained(self) -> None:
        """Initialize the filters and their prior from the population's template bank."""
        bank = get_template_bank(self.population, len(self.start))
        self.start.copy_(torch.view_as_real(bank.spectra[:, FILTER_BINS]))
        self.log_prior.data.copy_(bank.prior.log())

    def forward(self, asd: Tensor) -> tuple[Tensor, Tensor]:
        """Whiten the filters with `asd` (detectors, bins at 0.5 Hz), in 1/√Hz.

        Returns:
            Conjugated unit-norm filters (detectors, count, bins), and each detector's sensitivity
            (detectors,) relative to the root mean square of H1 and L1.
        """
        log_gain, phase = self.change @ self.smooth_basis
        gain = log_gain.exp()
        correction = torch.complex(gain * phase.cos(), gain * phase.sin())
        shapes = torch.view_as_complex(self.start.float()) * correction
        filters, norms = whiten_templates(shapes.conj(), asd[:, FILTER_BINS].min() / asd[:, FILTER_BINS])
        return filters, (norms / norms[:2].square().mean(0).sqrt()).mean(1).detach()
