"""Adaptive importance sampling, with every round's draws reused (Cornuet et al. 2012, arXiv:0907.1254)."""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from denoise.mergers.recovery.binaries import INTRINSIC_DIMENSIONS

KERNEL_COUNT, POOL_SIZE, NEIGHBOR_COUNT = 48, 256, 96
COVARIANCE_SCALES = (0.3, 0.4, 0.7, 2.0)
"""Factors on a kernel's local covariance. The large ones cover the tails."""
GLOBAL_COVARIANCE_WEIGHT, MIN_WEAK_STD = 0.05, 0.1
"""Regularization of the kernel covariance: the weight of the global covariance, and the minimum standard
deviation in the weakly constrained coordinates."""
FITTED_KERNEL_FRACTION = 0.5
"""Fraction of the kernels that use the local covariance in the weakly constrained coordinates too."""
CRANK_NICOLSON_CORRELATIONS = (0.0, 0.5, 0.8)
"""Correlation of the other kernels with their centers in those coordinates. With 0 they sample the prior."""
MIN_EFFECTIVE_SIZE = 40
"""Weights are tempered to this effective sample size, so that a proposal never collapses onto a few draws."""


def resample_systematic(probabilities: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `count` ascending indices from each row of the unnormalized `probabilities` (rows, n)."""
    rows = np.arange(len(probabilities))[:, None]
    cumulative = np.cumsum(probabilities, 1, dtype=float)
    cumulative = cumulative / cumulative[:, -1:] + rows
    quantiles = (np.arange(count) + rng.uniform(1e-6, 1 - 1e-6, (len(probabilities), 1))) / count + rows
    return np.searchsorted(cumulative.ravel(), quantiles) - rows * probabilities.shape[1]


def compute_effective_size(log_weights: np.ndarray) -> float:
    """Return Kish's effective sample size of the unnormalized `log_weights` (n,)."""
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.sum() ** 2 / (weights**2).sum())


def temper_weights(log_weights: np.ndarray, min_size: float) -> np.ndarray:
    """Return normalized weights (n,), raised to the highest power up to 1 that gives `min_size` effective
    draws."""
    min_size = min(min_size, len(log_weights) / 2)
    if compute_effective_size(log_weights) >= min_size:
        return special.softmax(log_weights)
    log_power = optimize.brentq(
        lambda x: compute_effective_size(np.exp(x) * log_weights) - min_size, -40, 0, xtol=0.02
    )
    return special.softmax(np.exp(log_power) * log_weights)


class KernelMixture:
    """A Gaussian mixture around weighted points. Local covariances let it follow curved degeneracies.

    Args:
        points: Shape (n, dimensions).
        weights: Shape (n,).
        min_std: Minimum standard deviation of each intrinsic coordinate.
    """

    def __init__(
        self, points: np.ndarray, weights: np.ndarray, min_std: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.parents = resample_systematic(weights[None], KERNEL_COUNT, rng)[0]
        centers = points[self.parents]
        pool = points[resample_systematic(weights[None], POOL_SIZE, rng)[0]]
        min_covariance = np.diag(
            np.r_[min_std, np.full(points.shape[1] - INTRINSIC_DIMENSIONS, MIN_WEAK_STD)] ** 2
        )
        global_covariance = np.cov(pool.T) + min_covariance
        offsets = pool - centers[:, None]
        distances = ((offsets @ np.linalg.inv(global_covariance)) * offsets).sum(-1)
        neighbors = pool[np.argsort(distances, 1)[:, :NEIGHBOR_COUNT]]
        neighbors -= neighbors.mean(1, keepdims=True)
        local_covariances = (
            neighbors.mT @ neighbors / NEIGHBOR_COUNT + GLOBAL_COVARIANCE_WEIGHT * global_covariance
        )
        local_covariances = (
            local_covariances * rng.choice(COVARIANCE_SCALES, KERNEL_COUNT)[:, None, None] + min_covariance
        )

        # The other kernels take a Crank-Nicolson step in the weakly constrained coordinates, which preserves
        # the prior.
        is_fitted = rng.random(KERNEL_COUNT) < FITTED_KERNEL_FRACTION
        correlation = np.where(is_fitted, 1, rng.choice(CRANK_NICOLSON_CORRELATIONS, KERNEL_COUNT))[:, None]
        self.means = np.c_[centers[:, :INTRINSIC_DIMENSIONS], correlation * centers[:, INTRINSIC_DIMENSIONS:]]
        covariances = (1 - correlation[..., None] ** 2) * np.eye(points.shape[1])
        intrinsic_block = np.s_[:, :INTRINSIC_DIMENSIONS, :INTRINSIC_DIMENSIONS]
        covariances[intrinsic_block] = local_covariances[intrinsic_block]
        covariances[is_fitted] = local_covariances[is_fitted]
        self.cholesky_factors = np.linalg.cholesky(covariances)
        self._inverse_factors = np.linalg.inv(self.cholesky_factors)

    def draw(self, draws_per_kernel: int, rng: np.random.Generator) -> np.ndarray:
        """Draw from every kernel, and return points of shape (kernels × draws_per_kernel, dimensions)."""
        noise = rng.standard_normal((KERNEL_COUNT, draws_per_kernel, self.means.shape[1]))
        points = self.means[:, None] + noise @ self.cholesky_factors.mT
        return points.reshape(KERNEL_COUNT * draws_per_kernel, -1)

    def compute_densities(self, points: np.ndarray) -> np.ndarray:
        """Return each kernel's probability density at `points`, shape (kernels, points)."""
        standard = (points - self.means[:, None]) @ self._inverse_factors.mT
        volumes = np.prod(np.sqrt(2 * np.pi) * np.diagonal(self.cholesky_factors, axis1=1, axis2=2), 1)
        return np.exp(-np.einsum("kpi,kpi->kp", standard, standard) / 2) / volumes[:, None]


class Sampler:
    """Draws in rounds, each from kernels around the weighted draws of all previous rounds.

    Args:
        log_prior: Maps points (n, dimensions) to normalized log densities (n,).
        log_likelihood: Likewise. It may be stochastic, if the likelihood estimate is unbiased.
        initial_kernels: Proposal of the first round.
    """

    def __init__(
        self,
        log_prior: Callable[[np.ndarray], np.ndarray],
        log_likelihood: Callable[[np.ndarray], np.ndarray],
        initial_kernels: KernelMixture,
        rng: np.random.Generator,
    ) -> None:
        self._log_prior = log_prior
        self._log_likelihood = log_likelihood
        self._initial_kernels = initial_kernels
        self._rng = rng
        self._rounds: list[tuple[KernelMixture, int]] = []
        self.points = np.empty((0, initial_kernels.means.shape[1]))
        self.log_likelihoods, self._proposal_densities = np.empty(0), np.empty(0)

    @property
    def log_weights(self) -> np.ndarray:
        """Log importance weights of `points`. The weights sum to the evidence."""
        return self._log_prior(self.points) + self.log_likelihoods - np.log(self._proposal_densities)

    def run_round(self, draws_per_kernel: int, power: float = 1.0) -> None:
        """Draw one round, which targets the prior times the likelihood to `power`."""
        kernels = self._initial_kernels
        if self._rounds:
            weights = temper_weights(
                self.log_weights + (power - 1) * self.log_likelihoods, MIN_EFFECTIVE_SIZE
            )
            kernels = KernelMixture(self.points, weights, np.full(INTRINSIC_DIMENSIONS, 1e-6), self._rng)
            densities = kernels.compute_densities(self.points)
            # A kernel is conditional on its parent, so exclude it from that parent's proposal density.
            densities[np.arange(KERNEL_COUNT), kernels.parents] = 0
            self._proposal_densities += draws_per_kernel * densities.sum(0)
        self._rounds.append((kernels, draws_per_kernel))
        points = kernels.draw(draws_per_kernel, self._rng)
        points = points[np.isfinite(self._log_prior(points))]
        proposal_densities = sum(
            count * mixture.compute_densities(points).sum(0) for mixture, count in self._rounds
        )
        self.points = np.r_[self.points, points]
        self.log_likelihoods = np.r_[self.log_likelihoods, self._log_likelihood(points)]
        self._proposal_densities = np.r_[self._proposal_densities, proposal_densities]
