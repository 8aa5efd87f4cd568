"""Sampling coordinates of a binary, and their prior.

Args:
    point starts with four intrinsic coordinates: ln(chirp mass), mass ratio, effective spin and half the
        difference of the aligned spins. Weakly constrained coordinates with a standard normal prior follow:
        one for the inclination and, for a precessing binary, two for each in-plane spin. `points` has shape
        (n, dimensions).
"""

import numpy as np
from scipy import special

from denoise.mergers.physics import waveforms
from denoise.mergers.physics.conversions import compute_component_masses

CHIRP_MASS_RANGE = (5.0, 200.0)
"""In detector-frame solar masses. A lighter binary lasts over 17 s, and a heavier one merges near 20 Hz."""
MEDIAN_CHIRP_MASS, LOG_CHIRP_MASS_STD = 25.0, 0.9
"""Parameters of the log-normal prior, which is wider than the distribution of detected mergers."""
MIN_MASS_RATIO, MAX_SPIN = 0.08, 0.99
INTRINSIC_DIMENSIONS, ALIGNED_DIMENSIONS, PRECESSING_DIMENSIONS = 4, 5, 9
"""Numbers of coordinates: the intrinsic ones, and all those of an aligned-spin and of a precessing binary."""
SNR_PRIOR_SCALE = 7.0
"""Network SNR above which its prior falls as ρ⁻⁴, as for sources that are uniform in volume."""
SELECTION_EXPONENT = 1.0
"""Sky position and orientation are weighted by the SNR to this power. Detected mergers follow 3, and many
simulations 0. An intermediate value supports both face-on and edge-on binaries."""

PRIORS = {
    "chirp_mass": (
        f"log-normal about {MEDIAN_CHIRP_MASS:g} solar masses with σ = {LOG_CHIRP_MASS_STD}, from "
        f"{CHIRP_MASS_RANGE[0]:g} to {CHIRP_MASS_RANGE[1]:g}, in the detector frame"
    ),
    "mass_ratio": f"uniform from {MIN_MASS_RATIO} to 1",
    "spins": f"isotropic, with magnitudes uniform from 0 to {MAX_SPIN}",
    "sky_and_orientation": "isotropic, weighted by the resulting SNR",
    "snr": f"ρ² / ({SNR_PRIOR_SCALE:g}³ + ρ³)², which falls as ρ⁻⁴, as for a uniform rate in volume",
    "time": "uniform within 0.2 s of the requested time",
}


def compute_masses(points: np.ndarray) -> np.ndarray:
    """Return the component masses in solar masses, shape (n, 2), the primary first."""
    return np.array([compute_component_masses(np.exp(point[0]), point[1]) for point in points])


def compute_aligned_spins(points: np.ndarray) -> np.ndarray:
    """Return the spin components along the orbital angular momentum, shape (n, 2)."""
    ratio, effective, difference = points[:, 1:INTRINSIC_DIMENSIONS].T
    offset = 2 * difference / (1 + ratio)
    return np.stack([effective + ratio * offset, effective - offset], -1)


def compute_in_plane_spins(points: np.ndarray) -> np.ndarray:
    """Return the in-plane spins x + iy, shape (n, 2). Given the aligned spin, the magnitude is
    log-uniform."""
    normal = points[:, ALIGNED_DIMENSIONS::2] + 1j * points[:, ALIGNED_DIMENSIONS + 1 :: 2]
    aligned = np.abs(compute_aligned_spins(points))
    magnitude = MAX_SPIN * (aligned / MAX_SPIN) ** np.exp(-(np.abs(normal) ** 2) / 2)
    return np.sqrt((magnitude**2 - aligned**2).clip(0)) * np.exp(1j * np.angle(normal))


def compute_cos_inclination(points: np.ndarray) -> np.ndarray:
    """Return the cosine of the inclination, shape (n,)."""
    return special.erf(points[:, INTRINSIC_DIMENSIONS] / np.sqrt(2))


def generate_face_on(points: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Generate face-on IMRPhenomXAS spectra (n, bins) for `points` (n, 4 or more), at `frequencies` in Hz."""
    return waveforms.generate_face_on(compute_masses(points), compute_aligned_spins(points), frequencies)


def generate_harmonics(points: np.ndarray, frequencies: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Generate IMRPhenomXPHM harmonics for `points` (n, 9). See `waveforms.generate_harmonics`."""
    in_plane = compute_in_plane_spins(points)
    spins = np.stack([in_plane.real, in_plane.imag, compute_aligned_spins(points)], -1)
    inclinations = np.arccos(compute_cos_inclination(points))
    return waveforms.generate_harmonics(compute_masses(points), spins, inclinations, frequencies, mask)


def compute_log_prior(points: np.ndarray) -> np.ndarray:
    """Return the normalized log prior density, shape (n,). It is −inf outside the prior's bounds."""
    low, high = np.log(CHIRP_MASS_RANGE)
    spins = np.abs(compute_aligned_spins(points))
    in_bounds = (spins < MAX_SPIN).all(1) & (low <= points[:, 0]) & (points[:, 0] <= high)
    in_bounds &= (points[:, 1] >= MIN_MASS_RATIO) & (points[:, 1] <= 1)
    spin_density = -np.log(spins[in_bounds].clip(1e-9) / MAX_SPIN) / (2 * MAX_SPIN)
    jacobian = 2
    z_scores = (np.r_[low, high, points[in_bounds, 0]] - np.log(MEDIAN_CHIRP_MASS)) / LOG_CHIRP_MASS_STD
    truncated_mass = special.ndtr(z_scores[1]) - special.ndtr(z_scores[0])
    mass_density = np.exp(-(z_scores[2:] ** 2) / 2) / (
        np.sqrt(2 * np.pi) * LOG_CHIRP_MASS_STD * truncated_mass
    )
    density = np.full(len(points), -np.inf)
    density[in_bounds] = np.log(mass_density * spin_density.prod(1) * jacobian / (1 - MIN_MASS_RATIO))
    return density - (points[:, INTRINSIC_DIMENSIONS:] ** 2 + np.log(2 * np.pi)).sum(1) / 2


def compute_log_snr_prior(snr: np.ndarray) -> np.ndarray:
    """Return the normalized log prior density of the network optimal `snr`. It is negligible below 0."""
    scaled = snr.clip(1e-9) / SNR_PRIOR_SCALE
    return np.log(3 / SNR_PRIOR_SCALE) + 2 * np.log(scaled / (1 + scaled**3))
