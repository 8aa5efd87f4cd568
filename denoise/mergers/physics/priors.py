"""Distributions of binary parameters, from which simulations and injections are drawn."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class BinaryPrior:
    """A distribution of masses, spins and orientations."""

    draw_masses: Callable[[np.random.Generator], tuple[float, float]]
    """Draws the primary and the secondary mass, in detector-frame solar masses."""
    draw_spin: Callable[[np.random.Generator], np.ndarray]
    """Draws one component's dimensionless spin (x, y, z), with z along the orbital angular momentum."""
    in_volume: bool = field(default=False, kw_only=True)
    """Weight each orientation by its detectable volume, as among detected mergers. If false, isotropic."""

    def draw_binary(self, rng: np.random.Generator, precessing: bool = True) -> dict[str, float]:
        """Draw the arguments of PyCBC's waveform generators. In-plane spins require `precessing`."""
        binary = dict(zip(("mass1", "mass2"), self.draw_masses(rng), strict=True))
        for body in "12":
            spin = dict(zip("xyz", self.draw_spin(rng), strict=True))
            binary |= {f"spin{body}{axis}": spin[axis] for axis in ("xyz" if precessing else "z")}
        cos_inclination = rng.uniform(-1, 1)
        while self.in_volume and rng.random() > _compute_relative_volume(cos_inclination):
            cos_inclination = rng.uniform(-1, 1)
        return binary | {"inclination": np.arccos(cos_inclination), "coa_phase": rng.uniform(0, 2 * np.pi)}


def draw_uniform_masses(mass_range: tuple[float, float], rng: np.random.Generator) -> tuple[float, float]:
    """Draw two masses uniformly from `mass_range`, and return the larger first."""
    secondary, primary = np.sort(rng.uniform(*mass_range, 2))
    return primary, secondary


def draw_uniform_spin(
    magnitude_range: tuple[float, float], aligned: bool, rng: np.random.Generator
) -> np.ndarray:
    """Draw a spin (3,) with a uniform magnitude, along +z if `aligned` and isotropic otherwise."""
    direction = np.array([0.0, 0.0, 1.0]) if aligned else rng.standard_normal(3)
    return direction * rng.uniform(*magnitude_range) / np.linalg.norm(direction)


def _compute_relative_volume(cos_inclination: float) -> float:
    """Return the detectable volume at an inclination, relative to a face-on binary."""
    return ((((1 + cos_inclination**2) / 2) ** 2 + cos_inclination**2) / 2) ** 1.5
