"""Reweighting of the filters' prior from the training population to a range of masses."""

import torch
from torch import Tensor

from denoise.errors import DenoiseError
from denoise.mergers.physics.conversions import compute_chirp_mass

GRID_SIZE = 96
VOLUME_EXPONENT, MAX_IN_BAND_CHIRP_MASS = 2.5, 45.0
"""The sensitive volume grows as this power of the chirp mass, until the merger starts to leave the band."""
MIN_LOG_CHIRP_MASS_STD = 0.05
"""Minimum kernel width in ln(chirp mass). It smooths over the gaps between low-mass filters."""
DROPPED_PRIOR_MASS = 1e-3
"""The least probable filters, up to this total prior probability, are not run."""


def compute_mass_prior(
    log_prior: Tensor, log_chirp_mass: Tensor, masses: tuple[float, float]
) -> tuple[Tensor, Tensor]:
    """Reweight the prior for mergers that are uniform in volume and in component masses.

    Args:
        log_prior: Normalized log prior for the training population, shape (filters,).
        log_chirp_mass: Mean and standard deviation of ln(chirp mass) for each filter, shape (filters, 2).
        masses: Minimum and maximum component mass, in detector-frame solar masses.

    Returns:
        The indices of the filters to run, and their log prior.
    """
    mean, std = log_chirp_mass.unbind(1)
    covered = mean.min().exp().item(), mean.max().exp().item()
    lightest, heaviest = (compute_chirp_mass(mass, mass) for mass in masses)
    if not 0 < masses[0] < masses[1] or heaviest < covered[0] or lightest > covered[1]:
        raise DenoiseError(
            f"The masses {masses[0]:g}:{masses[1]:g} must rise, and reach into this model's chirp masses of "
            f"{covered[0]:.0f} to {covered[1]:.0f}. Give component masses, as in 7:50."
        )
    grid = torch.linspace(*masses, GRID_SIZE, device=mean.device)
    chirp_masses = compute_chirp_mass(grid[:, None], grid).flatten()
    log_volume = VOLUME_EXPONENT * chirp_masses.clamp(max=MAX_IN_BAND_CHIRP_MASS).log()

    def compute_log_density(points: Tensor, log_weights: Tensor) -> Tensor:
        distance = (points - mean[:, None]) / std.clamp_min(MIN_LOG_CHIRP_MASS_STD)[:, None]
        return (log_weights - distance.square() / 2).logsumexp(1)

    reweighted = (
        log_prior + compute_log_density(chirp_masses.log(), log_volume) - compute_log_density(mean, log_prior)
    ).log_softmax(0)
    ascending = reweighted.argsort()
    kept = ascending[reweighted[ascending].exp().cumsum(0) > DROPPED_PRIOR_MASS].sort().values
    return kept, reweighted[kept]
