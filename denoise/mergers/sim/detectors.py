"""Design noise curves and a table of sky responses for H1, L1 and V1."""

from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from denoise.mergers import physics
from denoise.mergers.constants import DETECTORS, G2NET_RATE_HZ, G2NET_SAMPLES
from denoise.runtime.cache import build_once, get_cache_entry

DESIGN_CURVES = ("aLIGODesignSensitivityT1800044",) * 2 + ("AdVLateHighSensitivityP1200087",)
"""Names of the PyCBC noise curves that are closest to G2Net's noise, for H1, L1 and V1."""
LOW_CUTOFF_HZ = 10.0
NOISE_SEGMENT_SAMPLES = 8 * G2NET_SAMPLES
"""Noise is generated in segments of this length and then split, so that the windows are not periodic."""
SKY_POINT_COUNT = 1 << 16
GPS_TIME = 1187008882
SIDEREAL_ANGLE = 2.7289019588884105
"""Greenwich mean sidereal time at `GPS_TIME` in radians, with UT1 from the IERS."""


class SkyResponse(NamedTuple):
    """Antenna patterns and delays of H1, L1 and V1. Each array has shape (points, detectors)."""

    plus: np.ndarray
    cross: np.ndarray
    delay: np.ndarray
    """Arrival time in seconds after H1."""


def compute_sky_response(
    right_ascension: np.ndarray, declination: np.ndarray, polarization: np.ndarray
) -> SkyResponse:
    """Compute the response at `GPS_TIME` to sources at the given angles, each in radians and of
    shape (n,)."""
    from denoise.mergers.physics import detectors  # LAL is slow to import, and the table is cached

    directions = detectors.compute_directions(right_ascension, declination, SIDEREAL_ANGLE)
    patterns = detectors.compute_antenna_patterns(DETECTORS, directions, polarization)
    arrivals = detectors.compute_geocenter_delays(DETECTORS, directions)
    return SkyResponse(patterns.real, patterns.imag, arrivals - arrivals[:, :1])


@cache
def get_sky_table() -> SkyResponse:
    """Return the cached responses to `SKY_POINT_COUNT` isotropic directions with uniform polarization
    angles."""

    def write_table(path: Path) -> None:
        longitudes, sines, angles = np.random.default_rng(0).random((3, SKY_POINT_COUNT))
        np.save(
            path,
            np.array(
                compute_sky_response(2 * np.pi * longitudes, np.arcsin(2 * sines - 1), np.pi * angles), "f4"
            ),
        )

    return SkyResponse(
        *np.load(build_once(get_cache_entry("sky", _get_cache_key()) / "sky.npy", write_table))
    )


@cache
def get_design_asd(curve: str) -> Tensor:
    """Return the PyCBC noise curve named `curve` in 1/√Hz, on the real-FFT bins of `NOISE_SEGMENT_SAMPLES`
    at 2048 Hz."""

    def write_asd(path: Path) -> None:
        from pycbc import psd

        values = psd.from_string(
            curve, NOISE_SEGMENT_SAMPLES // 2 + 1, G2NET_RATE_HZ / NOISE_SEGMENT_SAMPLES, LOW_CUTOFF_HZ
        ).numpy()
        values[-1] = values[-2]  # LAL leaves the Nyquist bin empty
        np.save(path, np.sqrt(values).astype(np.float32))

    return torch.from_numpy(
        np.load(build_once(get_cache_entry("curves", [curve, _get_cache_key()]) / "asd.npy", write_asd))
    )


def _get_cache_key() -> list[str]:
    paths = Path(__file__), Path(physics.__file__).with_name("detectors.py")
    return [*(path.read_text(encoding="utf-8") for path in paths), version("pycbc")]
