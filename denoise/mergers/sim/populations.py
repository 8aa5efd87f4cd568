"""Populations of simulated mergers: their binary parameters, merger times and SNRs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from denoise.errors import DenoiseError
from denoise.mergers.constants import get_detector_indices
from denoise.mergers.physics.conversions import compute_component_masses
from denoise.mergers.physics.priors import BinaryPrior, draw_uniform_masses, draw_uniform_spin

PopulationSpec = str | Mapping[str, Any]
"""A name in `POPULATIONS`, or a mapping of settings that modify one."""
WINDOW_MARGIN_SECONDS, MIN_WINDOW_SECONDS = 0.03, 0.12
"""The margin covers the light travel time to Virgo and the error of the merger time."""
SETTING_BOUNDS = {
    "masses": (1, 250),
    "chirp_mass": (1, 120),
    "mass_ratio": (0.1, 1),
    "spin": (0, 0.998),
    "merger_times": (1.3, 1.95),
}
"""Heavier binaries merge below 20 Hz. At other merger times, a stored waveform would wrap into the sample."""


@dataclass(frozen=True)
class Population(BinaryPrior):
    """A prior on binary parameters, with the distributions of the merger time and the log-normal SNR."""

    merger_times: tuple[float, float]
    """Range of the arrival time at H1, in seconds from the start of the sample."""
    median_snr: float
    snr_spread: float
    """Standard deviation of the logarithm of the SNR."""
    snr_detectors: tuple[str, ...]
    """Detectors whose network optimal SNR follows that distribution."""

    @property
    def window(self) -> tuple[float, float]:
        """The range of merger times that a model must search, in seconds from the start of the sample."""
        first, last = self.merger_times
        end = last + WINDOW_MARGIN_SECONDS
        return round(min(first - WINDOW_MARGIN_SECONDS, end - MIN_WINDOW_SECONDS), 3), round(end, 3)

    def draw_snr(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw `count` network optimal SNRs."""
        return rng.lognormal(np.log(self.median_snr), self.snr_spread, count)


def _draw_g2net_masses(rng: np.random.Generator) -> tuple[float, float]:
    # The interquartile range of the chirp mass is 15 to 23 solar masses.
    return compute_component_masses(
        float(np.clip(rng.lognormal(np.log(19), 0.32), 7, 80)), rng.uniform(0.2, 1)
    )


def _draw_log_uniform_chirp_mass(
    chirp_mass_range: tuple[float, float], mass_ratio_range: tuple[float, float], rng: np.random.Generator
) -> tuple[float, float]:
    return compute_component_masses(
        np.exp(rng.uniform(*np.log(chirp_mass_range))), rng.uniform(*mass_ratio_range)
    )


def _draw_wide_masses(rng: np.random.Generator) -> tuple[float, float]:
    return compute_component_masses(np.exp(rng.uniform(np.log(5.8), np.log(105))), rng.triangular(0.15, 1, 1))


def _draw_moderate_spin(rng: np.random.Generator) -> np.ndarray:
    return _draw_isotropic_spin(rng) * rng.triangular(0.3, 1.2, 1.2)


_draw_isotropic_spin = partial(draw_uniform_spin, (0, 0.8), False)
_draw_paper_spin = partial(draw_uniform_spin, (0, 0.998), True)
_draw_paper_masses = partial(draw_uniform_masses, (10, 80))

POPULATIONS = {
    "g2net": Population(_draw_g2net_masses, _draw_isotropic_spin, (1.5, 1.8), 7.4, 0.55, ("H1", "L1", "V1")),
    "paper": Population(_draw_paper_masses, _draw_paper_spin, (1.45, 1.95), 10.0, 0.0, ("H1", "L1")),
    "wide": Population(_draw_wide_masses, _draw_moderate_spin, (1.3, 1.8), 10.0, 0.5, ("H1", "L1")),
    "detectable": Population(
        _draw_wide_masses, _draw_isotropic_spin, (1.3, 1.8), 9.5, 0.35, ("H1", "L1"), in_volume=True
    ),
}


def get_population(name: PopulationSpec) -> Population:
    """Return the population that a name or a mapping specifies. Raise `DenoiseError` if it is invalid."""
    if isinstance(name, Mapping):
        return _build_custom_population(**name)
    if not isinstance(name, str) or name not in POPULATIONS:
        raise DenoiseError(
            f"There is no population {name!r}; choose from {', '.join(POPULATIONS)}, "
            "or describe one, as in {base: wide, masses: [7, 50]}."
        )
    return POPULATIONS[name]


def _build_custom_population(base: str = "g2net", **settings: Any) -> Population:
    """Return the population `base`, modified by `settings`. docs/kaggle.md lists them."""
    known = [*SETTING_BOUNDS, "aligned", "median_snr", "snr_spread", "snr_detectors", "in_volume"]
    if unknown := [key for key in settings if key not in known]:
        raise DenoiseError(f"A population has no setting `{unknown[0]}`. It takes base, {', '.join(known)}.")
    ranges = {key: _parse_range(key, settings.pop(key)) for key in SETTING_BOUNDS if key in settings}
    if "masses" in ranges and ("chirp_mass" in ranges or "mass_ratio" in ranges):
        raise DenoiseError("Give a population either `masses`, or `chirp_mass` and `mass_ratio`.")
    for key, required in ("mass_ratio", "chirp_mass"), ("aligned", "spin"):
        if key in ranges | settings and required not in ranges:
            raise DenoiseError(f"A population's `{key}` needs `{required}` too.")
    _validate_settings(settings)
    if "masses" in ranges:
        settings["draw_masses"] = partial(draw_uniform_masses, ranges["masses"])
    if "chirp_mass" in ranges:
        settings["draw_masses"] = partial(
            _draw_log_uniform_chirp_mass, ranges["chirp_mass"], ranges.get("mass_ratio", (0.2, 1))
        )
    if "spin" in ranges:
        settings["draw_spin"] = partial(draw_uniform_spin, ranges["spin"], settings.pop("aligned", False))
    if "merger_times" in ranges:
        settings["merger_times"] = ranges["merger_times"]
    return replace(get_population(base), **settings)


def _parse_range(key: str, value: Any) -> tuple[float, float]:
    minimum, maximum = SETTING_BOUNDS[key]
    is_pair = isinstance(value, Sequence) and len(value) == 2 and all(map(_is_number, value))
    if not (is_pair and minimum <= value[0] <= value[1] <= maximum):
        raise DenoiseError(
            f"A population's `{key}` is {value}; it must be [low, high] within {minimum} to {maximum}."
        )
    return float(value[0]), float(value[1])


def _validate_settings(settings: Mapping[str, Any]) -> None:
    for key, value in settings.items():
        if key == "snr_detectors":
            get_detector_indices(value if isinstance(value, Sequence) else [value])
        elif key in ("aligned", "in_volume") and not isinstance(value, bool):
            raise DenoiseError(f"A population's `{key}` is {value!r}; it must be true or false.")
        elif key == "median_snr" and not (_is_number(value) and 0 < value <= 1000):
            raise DenoiseError(f"A population's `{key}` is {value!r}; it must be above 0 and at most 1000.")
        elif key == "snr_spread" and not (_is_number(value) and 0 <= value <= 2):
            raise DenoiseError(f"A population's `{key}` is {value!r}; it must be from 0 to 2.")


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
