"""Conversions between binary parameters. Masses are in solar masses, in the detector frame."""

from typing import Any

import numpy as np

SOLAR_MASS_SECONDS = 4.925490947641267e-06
"""GM☉/c³."""


def compute_component_masses(chirp_mass: float, mass_ratio: float) -> tuple[float, float]:
    """Return the primary and the secondary mass, for a `mass_ratio` of at most 1."""
    primary = chirp_mass * (1 + mass_ratio) ** (1 / 5) * mass_ratio ** (-3 / 5)
    return primary, mass_ratio * primary


def compute_chirp_time(chirp_mass: float, frequency: np.ndarray | float) -> np.ndarray:
    """Return the leading-order time to merger in seconds, from a (2, 2)-mode `frequency` in Hz."""
    return (
        5 / 256 * (chirp_mass * SOLAR_MASS_SECONDS) ** (-5 / 3) * (np.pi * np.asarray(frequency)) ** (-8 / 3)
    )


def compute_chirp_frequency(chirp_mass: float, seconds: float) -> float:
    """Return the frequency in Hz at `seconds` before the merger: the inverse of `compute_chirp_time`."""
    return (5 / 256 / seconds) ** (3 / 8) * (chirp_mass * SOLAR_MASS_SECONDS) ** (-5 / 8) / np.pi


def compute_chirp_mass(mass1: Any, mass2: Any) -> Any:
    """Return the chirp mass, in the unit of the component masses. They may be scalars, arrays or tensors."""
    return (mass1 * mass2) ** (3 / 5) / (mass1 + mass2) ** (1 / 5)
