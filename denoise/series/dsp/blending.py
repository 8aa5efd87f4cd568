"""Combination of signal estimates, band by band, without the clean signal.

Stein's unbiased risk estimate (SURE) is the residual power plus twice the covariance of the estimate with the
noise. That covariance is estimated by Monte Carlo, from the response to a small added noise, the probe.
"""

from collections.abc import Sequence

import numpy as np
from scipy import optimize

from denoise.series.dsp.dct import compute_dct, get_dct_frequencies, invert_dct

BAND_CENTERS = 2.0 ** np.array([-12, -9, -7, -5, -3, -1])
"""In cycles per sample. Weights are interpolated linearly in log frequency between them."""
PROBE_SCALE = 0.25
"""The amplitude of the probe relative to the noise."""


def estimate_sure(noisy: np.ndarray, estimate: np.ndarray, probe: np.ndarray, probed: np.ndarray) -> float:
    """Return SURE: the mean squared error of `estimate` plus the noise variance.

    Args:
        noisy: The input, (samples,).
        estimate: The estimator's output for `noisy`, (samples,).
        probe: Noise with the PSD of that in `noisy`, (samples,) or (draws, samples).
        probed: The estimator's output for `noisy + PROBE_SCALE * probe`.
    """
    return float(np.mean((noisy - estimate) ** 2) + 2 * estimate_passed_noise(estimate, probe, probed))


def estimate_passed_noise(estimate: np.ndarray, probe: np.ndarray, probed: np.ndarray) -> float:
    """Return the covariance of `estimate` with the noise, which is the MSE of an optimal estimator.

    The arguments are those of `estimate_sure`.
    """
    return float(np.mean(probe * (probed - estimate)) / PROBE_SCALE)


def optimize_blend_weights(
    noisy: np.ndarray, estimates: np.ndarray, probes: np.ndarray, probed: np.ndarray
) -> np.ndarray:
    """Minimize SURE in each band over non-negative weights that sum to one.

    Args:
        noisy: The input, (samples,).
        estimates: The outputs for `noisy`, (estimators, samples).
        probes: Noise with the PSD of that in `noisy`, (draws, samples).
        probed: The outputs for `noisy + PROBE_SCALE * probes`, (draws, estimators, samples).

    Returns:
        The weights, (estimators, bands).
    """
    residuals = compute_dct(estimates - noisy)
    covariance = sum(
        compute_dct(z) * compute_dct(output - estimates) for z, output in zip(probes, probed, strict=True)
    )
    weights = []
    for band in _compute_band_responses(residuals):
        quadratic, linear = (residuals * band) @ residuals.T, covariance @ band / (PROBE_SCALE * len(probes))
        weights.append(_minimize_on_simplex(quadratic, linear))
    return np.transpose(weights)


def blend_estimates(estimates: np.ndarray, weights: Sequence[Sequence[float]] | np.ndarray) -> np.ndarray:
    """Return the sum of (estimators, samples) `estimates`, filtered by (estimators, bands) `weights`."""
    coefficients = compute_dct(estimates)
    gains = np.asarray(weights) @ _compute_band_responses(coefficients)
    return invert_dct(np.einsum("ek,ek->k", coefficients, gains), estimates.shape[1])


def _compute_band_responses(coefficients: np.ndarray) -> np.ndarray:
    log_frequency = np.log(np.maximum(get_dct_frequencies(coefficients), BAND_CENTERS[0]))
    return np.array(
        [np.interp(log_frequency, np.log(BAND_CENTERS), peak) for peak in np.eye(BAND_CENTERS.size)]
    )


def _minimize_on_simplex(quadratic: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Return the `w` on the unit simplex that minimizes `w @ quadratic @ w + 2 * linear @ w`."""
    count = linear.size
    # The common mode is constant on the simplex, and would make the problem ill-conditioned.
    centering = np.eye(count) - 1 / count
    linear, quadratic = centering @ (linear + quadratic.mean(axis=1)), centering @ quadratic @ centering
    scale = np.trace(quadratic) + 1e-300
    solution = optimize.minimize(
        lambda w: ((w @ quadratic + 2 * linear) @ w / scale, 2 * (quadratic @ w + linear) / scale),
        np.full(count, 1 / count),
        jac=True,
        bounds=[(0, 1)] * count,
        constraints=optimize.LinearConstraint(np.ones(count), 1, 1),
        method="SLSQP",
        tol=1e-10,
    )
    weights = np.where(solution.x > 0.01, solution.x, 0)
    return weights / weights.sum()
