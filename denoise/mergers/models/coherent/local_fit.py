"""The waveform head: a denser trunk that searches only around the detected merger time."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from denoise.mergers.dsp.time_shift import compute_delay_phasors
from denoise.mergers.dsp.whitening import WHITENED_BIN_COUNT
from denoise.mergers.models.coherent.beams import Steering, compute_beam_evidence
from denoise.mergers.models.coherent.filters import FILTER_BINS, FILTER_FREQUENCIES
from denoise.mergers.models.coherent.proposals import Proposer
from denoise.mergers.models.coherent.refiner import WaveformRefiner
from denoise.mergers.models.coherent.trunk import Trunk
from denoise.mergers.sim.populations import PopulationSpec
from denoise.runtime.devices import get_constant

CENTER_SECONDS, FIT_RADIUS_SECONDS = 1.75, 0.04
"""Each merger is shifted to `CENTER_SECONDS`, and fitted within `FIT_RADIUS_SECONDS` of it."""
BEAM_BATCH_SIZE = 12


class LocalFit(nn.Module):
    """Reconstructs a merger's waveform with `filters` templates of `population` and `beams` beams."""

    def __init__(self, population: PopulationSpec, filters: int, beams: int) -> None:
        super().__init__()
        proposer = Proposer(
            (CENTER_SECONDS - FIT_RADIUS_SECONDS, CENTER_SECONDS + FIT_RADIUS_SECONDS),
            seconds=1.5,
            peaks=3,
            filters_per_peak=8,
        )
        self.trunk, self.refiner = Trunk(population, filters, beams, proposer), WaveformRefiner()
        self.trunk.filters.change.requires_grad_(False)  # each filter is selected too rarely to be trained
        self.log_sharpness = nn.Parameter(torch.zeros(()))

    def forward(self, spectra: Tensor, asd: Tensor, merger_time: Tensor) -> Tensor:
        """Return the posterior mean whitened signal (batch, detectors, 2048), given a merger at
        `merger_time`.

        Args:
            spectra: Whitened data, shape (batch, detectors, filter bins).
            asd: The ASDs that whitened it, in 1/√Hz, shape (detectors, bins).
            merger_time: Seconds from the start of the sample, shape (batch,).
        """
        frequencies = get_constant(FILTER_FREQUENCIES, spectra.device)
        shift = compute_delay_phasors(frequencies, (CENTER_SECONDS - merger_time)[:, None])
        centered = spectra * shift
        activations = self.trunk(centered, asd)

        # The adjoint of the linear layers maps the posterior-weighted beams to the posterior mean signal.
        batches = zip(
            activations.lagged.split(BEAM_BATCH_SIZE),
            activations.log_prior.split(BEAM_BATCH_SIZE),
            strict=True,
        )
        outputs = torch.cat(
            [self._compute_expected_outputs(activations.steering, *batch) for batch in batches]
        )
        estimate = self.trunk.readout.apply_adjoint(outputs, activations.filters, activations.proposals)

        refined = self.refiner(estimate, centered) * shift.conj()
        return torch.fft.irfft(
            functional.pad(refined, (FILTER_BINS.start, WHITENED_BIN_COUNT - FILTER_BINS.stop)), norm="ortho"
        )

    def _compute_expected_outputs(self, steering: Steering, lagged: Tensor, log_prior: Tensor) -> Tensor:
        """Return the posterior mean of the filter outputs: the beams weighted by their posterior
        probability."""
        beams = steering.steer(lagged)
        evidence = (
            compute_beam_evidence(beams, steering.bias) + log_prior[..., None]
        ) * self.log_sharpness.exp()
        in_memory_order = evidence.movedim(1, -2)
        flat = in_memory_order.flatten(1)
        # The floor keeps probabilities out of the denormal range, which is slow on CPUs.
        posterior = (flat - flat.detach().amax(1, keepdim=True)).clamp_min(-30).softmax(1)
        return steering.apply_adjoint(beams * posterior.view_as(in_memory_order).movedim(-2, 1)[..., None, :])
