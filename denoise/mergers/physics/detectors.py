"""Antenna patterns and arrival times. Directions are Earth-fixed unit vectors towards the source."""

from collections.abc import Sequence
from itertools import combinations

import lal
import numpy as np


def compute_directions(
    right_ascension: np.ndarray, declination: np.ndarray, sidereal_angle: float
) -> np.ndarray:
    """Convert equatorial coordinates (n,) to directions (n, 3).

    All angles are in radians. `sidereal_angle` is the Greenwich mean sidereal time.
    """
    longitude, radius = right_ascension - sidereal_angle, np.cos(declination)
    return np.stack([radius * np.cos(longitude), radius * np.sin(longitude), np.sin(declination)], -1)


def compute_antenna_patterns(
    detectors: Sequence[str], directions: np.ndarray, polarization: np.ndarray
) -> np.ndarray:
    """Compute the antenna patterns in the long-wavelength limit.

    Args:
        detectors: LAL prefixes, such as `H1`.
        directions: Shape (n, 3).
        polarization: Polarization angles in radians, shape (n,).

    Returns:
        F₊ + iF× as complex64, shape (n, detectors).
    """
    west = np.cross(directions, [0, 0, 1])
    west /= np.linalg.norm(west, axis=1, keepdims=True)
    circular = (west + 1j * np.cross(west, directions)) * np.exp(-1j * polarization)[:, None]
    tensors = [lal.cached_detector_by_prefix[name].response for name in detectors]
    patterns = np.stack([((circular @ tensor) * circular).sum(1) for tensor in tensors], 1)
    return patterns.astype(np.complex64)


def compute_geocenter_delays(detectors: Sequence[str], directions: np.ndarray) -> np.ndarray:
    """Return arrival times (n, detectors), in seconds after the geocenter, for `directions` (n, 3)."""
    return -directions @ _get_locations(detectors).T / lal.C_SI


def compute_max_travel_time(detectors: Sequence[str]) -> float:
    """Return the longest light travel time between two of `detectors` in seconds; 0 for one detector."""
    pairs = combinations(_get_locations(detectors), 2)
    return max((float(np.linalg.norm(first - second)) / lal.C_SI for first, second in pairs), default=0.0)


def _get_locations(detectors: Sequence[str]) -> np.ndarray:
    return np.array([lal.cached_detector_by_prefix[name].location for name in detectors])
