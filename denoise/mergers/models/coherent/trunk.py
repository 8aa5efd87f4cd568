"""The sequence of filters, proposals, readout and beams. Detection and the local fit each have one."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from denoise.mergers.models.coherent.beams import Beams, Steering
from denoise.mergers.models.coherent.filters import Filters
from denoise.mergers.models.coherent.proposals import Proposals, Proposer
from denoise.mergers.models.coherent.readout import Readout
from denoise.mergers.sim.populations import PopulationSpec


@dataclass
class Activations:
    """The outputs of a `Trunk`. Tensors of proposals have shape (batch, 2 references, peaks, filters,
    ...)."""

    filters: Tensor
    sensitivity: Tensor
    steering: Steering
    proposals: Proposals
    outputs: list[Tensor]
    """Complex SNR (..., lags) of each detector, in the order of `DETECTOR_ORDERS`."""
    chi_squared: Tensor
    lagged: Tensor
    """The beams' input: `outputs` concatenated, with real and imaginary parts interleaved."""
    log_prior: Tensor
    """Log prior of each proposal's filter."""


class Trunk(nn.Module):
    """`filters` filters of `population` and `beams` beams, evaluated where `proposer` selects."""

    def __init__(self, population: PopulationSpec, filters: int, beams: int, proposer: Proposer) -> None:
        super().__init__()
        self.filters, self.beams = Filters(filters, population), Beams(beams)
        self.proposer, self.readout = proposer, Readout()

    def forward(self, spectra: Tensor, asd: Tensor) -> Activations:
        """Process `spectra` (batch, detectors, bins) that were whitened by `asd` (detectors, bins), in
        1/√Hz."""
        filters, sensitivity = self.filters(asd)
        log_prior = self.filters.log_prior
        proposals = self.proposer(spectra, filters, log_prior)
        outputs, chi_squared = self.readout(spectra, filters, proposals)
        lagged = torch.view_as_real(torch.cat(outputs, -1)).flatten(-2)
        return Activations(
            filters,
            sensitivity,
            self.beams(sensitivity),
            proposals,
            outputs,
            chi_squared,
            lagged,
            log_prior[proposals.filter],
        )
