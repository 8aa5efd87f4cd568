"""Sampling of the posterior from an initial proposal, with aligned-spin or precessing waveforms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from denoise.mergers.dsp.time_shift import compute_delay_phasors
from denoise.mergers.physics.conversions import compute_chirp_time
from denoise.mergers.recovery import binaries
from denoise.mergers.recovery.glitches import Glitch
from denoise.mergers.recovery.grid import HeterodyneGrid
from denoise.mergers.recovery.likelihood import ExtrinsicSamples, Likelihood
from denoise.mergers.recovery.sampling import (
    MIN_EFFECTIVE_SIZE,
    KernelMixture,
    Sampler,
    compute_effective_size,
    resample_systematic,
    temper_weights,
)
from denoise.mergers.recovery.segment import Segment


class SamplerConfig(NamedTuple):
    """The waveform model, by its number of coordinates, and the stopping rule of one sampling run."""

    dimension_count: int
    min_rounds: int
    max_rounds: int
    target_effective_draws: int
    """Effective sample size at which sampling stops."""
    tempered_rounds: int = 0
    """Initial rounds that target a tempered likelihood, to find modes that the proposal misses."""


PRESELECTION_CONFIG = SamplerConfig(binaries.ALIGNED_DIMENSIONS, 2, 5, 25)
EVIDENCE_CONFIG = SamplerConfig(binaries.ALIGNED_DIMENSIONS, 2, 8, 100)
EXPLORATION_CONFIG = SamplerConfig(binaries.ALIGNED_DIMENSIONS, 5, 10, 100, tempered_rounds=4)
PRECESSING_CONFIG = SamplerConfig(binaries.PRECESSING_DIMENSIONS, 7, 13, 150, tempered_rounds=5)
RESAMPLING_CONFIG = SamplerConfig(binaries.PRECESSING_DIMENSIONS, 3, 5, 150)
DRAWS_PER_KERNEL = 10
MAX_TEMPERED_LOG_LIKELIHOOD = 18.0
"""Aligned-spin waveforms can miss a tenth of the signal power, so their likelihood is tempered to
this peak."""


@dataclass(frozen=True)
class InitialProposal:
    """Weighted starting points, the best of them as `reference`, and its merger `time` in the segment."""

    points: np.ndarray
    weights: np.ndarray
    min_std: np.ndarray
    """Minimum standard deviation of the kernels in each intrinsic coordinate."""
    reference: np.ndarray
    time: float


@dataclass(frozen=True)
class Posterior:
    """Importance samples: `points` (n, dimensions), with their extrinsic parameters, weights and
    likelihoods."""

    points: np.ndarray
    extrinsic: ExtrinsicSamples
    log_weights: np.ndarray
    log_likelihoods: np.ndarray

    @property
    def log_evidence(self) -> float:
        """Log Bayes factor of a merger and the given glitches against those glitches only."""
        return float(special.logsumexp(self.log_weights))

    @property
    def effective_draws(self) -> float:
        """The effective sample size."""
        return compute_effective_size(self.log_weights)

    @property
    def weights(self) -> np.ndarray:
        """Normalized weights. They are tempered if the effective sample size is small, which widens every
        interval."""
        return temper_weights(self.log_weights, MIN_EFFECTIVE_SIZE)

    @property
    def best_index(self) -> int:
        """Index of the maximum-likelihood draw among those with at least 1% of the highest weight."""
        weights = self.weights
        return int(np.where(weights > weights.max() / 100, self.extrinsic.log_likelihood, -np.inf).argmax())

    def to_proposal(self) -> InitialProposal:
        """Return these draws as the proposal for another run."""
        best_index = self.best_index
        time = self.extrinsic.times[best_index, self.extrinsic.snr[best_index].argmax()]
        return InitialProposal(
            self.points,
            self.weights,
            np.full(binaries.INTRINSIC_DIMENSIONS, 1e-6),
            self.points[best_index],
            time,
        )

    def to_tempered_proposal(self) -> InitialProposal:
        """Return a wider proposal for a better waveform model, whose posterior may lie in the tails of this
        one."""
        power = min(0.6, MAX_TEMPERED_LOG_LIKELIHOOD / max(1, self.log_likelihoods.max()))
        weights = temper_weights(self.log_weights + (power - 1) * self.log_likelihoods, MIN_EFFECTIVE_SIZE)
        return replace(self.to_proposal(), weights=weights)

    def shift_times(self, seconds: float) -> Posterior:
        """Add `seconds` to the merger times, for a segment that starts that much earlier."""
        return replace(self, extrinsic=self.extrinsic._replace(times=self.extrinsic.times + seconds))

    def resample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return the indices of `count` equally weighted draws."""
        return resample_systematic(self.weights[None], count, rng)[0]

    def generate_spectra(
        self, draws: np.ndarray, frequencies: np.ndarray, premerger_seconds: float
    ) -> np.ndarray:
        """Generate the signals of the indices `draws`, truncated `premerger_seconds` before the merger.

        Returns:
            Spectra in strain/Hz, shape (draws, detectors, frequencies).
        """
        best_index = self.best_index
        grid = HeterodyneGrid(
            frequencies,
            self.points[best_index],
            premerger_seconds,
            harmonic_lead_seconds=min(premerger_seconds, 1.0),
        )
        distinct, inverse = np.unique(draws, return_inverse=True)
        harmonics = grid.generate_harmonics(self.points[distinct])[0]
        values = self.extrinsic.amplitudes[distinct] @ harmonics.reshape(len(distinct), -1, len(grid.nodes))
        # Each draw's offset from the best time is small enough to apply on the coarse grid.
        times = self.extrinsic.times[best_index]
        values *= compute_delay_phasors(grid.nodes, self.extrinsic.times[distinct] - times)
        spectra = grid.interpolate(values.reshape(-1, len(grid.nodes))).reshape(*values.shape[:2], -1)
        return (spectra.astype(np.complex64) * compute_delay_phasors(frequencies, times))[inverse]

    def compute_duration(self, frequency: float) -> float:
        """Return the time in seconds from `frequency` in Hz to the merger, for the best draw."""
        return float(compute_chirp_time(np.exp(self.points[self.best_index, 0]), frequency))


def sample_posterior(
    segment: Segment,
    glitches: Sequence[Glitch],
    proposal: InitialProposal,
    config: SamplerConfig,
    rng: np.random.Generator,
) -> Posterior:
    """Sample the posterior of a merger in `segment`, marginalized over the amplitudes of `glitches`."""
    likelihood = Likelihood(segment, glitches, proposal.reference, proposal.time, rng)
    extrinsic: list[ExtrinsicSamples] = []

    def evaluate_log_likelihood(points: np.ndarray) -> np.ndarray:
        values, samples = likelihood(points)
        extrinsic.append(samples)
        return values

    known_coordinates = proposal.points[:, : config.dimension_count]
    starts = np.c_[
        known_coordinates,
        rng.standard_normal((len(known_coordinates), config.dimension_count - known_coordinates.shape[1])),
    ]
    sampler = Sampler(
        binaries.compute_log_prior,
        evaluate_log_likelihood,
        KernelMixture(starts, proposal.weights, proposal.min_std, rng),
        rng,
    )
    for round_count in range(1, config.max_rounds + 1):
        sampler.run_round(DRAWS_PER_KERNEL, power=min(1, round_count / (config.tempered_rounds + 1)))
        if (
            round_count >= config.min_rounds
            and compute_effective_size(sampler.log_weights) >= config.target_effective_draws
        ):
            break
    joined = ExtrinsicSamples(*(np.concatenate(parts) for parts in zip(*extrinsic, strict=True)))
    return Posterior(sampler.points, joined, sampler.log_weights, sampler.log_likelihoods)
