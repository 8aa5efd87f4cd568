"""Cached banks of simulated waveforms."""

import inspect
import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
from scipy import fft

from denoise.errors import DenoiseError
from denoise.mergers.dsp.tapers import compute_taper
from denoise.mergers.physics import conversions, priors, waveforms
from denoise.mergers.physics.conversions import compute_chirp_mass
from denoise.mergers.physics.waveforms import VALIDATED_APPROXIMANTS
from denoise.mergers.sim import populations
from denoise.mergers.sim.populations import PopulationSpec, get_population
from denoise.runtime.cache import build_once, get_cache_entry
from denoise.runtime.npy_stream import write_in_parts
from denoise.runtime.progress import show_progress

STORED_SECONDS = 3
"""Duration in seconds of a stored waveform, which is periodic with the merger at time 0."""
MAX_FREQUENCY_HZ = 512
FREQUENCIES = np.arange(STORED_SECONDS * MAX_FREQUENCY_HZ + 1) / STORED_SECONDS
FADE_IN_SECONDS, RINGDOWN_SECONDS = (2.3, 2.0), 0.3
"""Times before the merger over which a waveform fades in, and after it at which it is truncated. With the
merger in the last 0.7 s of a 2 s sample, neither end wraps into the sample."""
GENERATED_SECONDS = 8


def generate_stored_waveform(approximant: str, binary: dict[str, float]) -> np.ndarray:
    """Generate h₊ and h× at `FREQUENCIES`, windowed to `STORED_SECONDS` seconds.

    Args:
        approximant: Name of a LALSimulation model.
        binary: Arguments of PyCBC's waveform generators.

    Returns:
        Complex spectra in strain/Hz at 1 Mpc, shape (2, bins).
    """
    # Low-mass binaries start 5 s before the merger, so that they fit the generated duration.
    f_lower = max(
        15.0, conversions.compute_chirp_frequency(compute_chirp_mass(binary["mass1"], binary["mass2"]), 5.0)
    )
    spectra = waveforms.generate_polarizations(
        approximant, binary, GENERATED_SECONDS, (f_lower, MAX_FREQUENCY_HZ)
    )
    rate = 2 * MAX_FREQUENCY_HZ
    series = fft.irfft(spectra, GENERATED_SECONDS * rate)
    indices = np.arange(-int(FADE_IN_SECONDS[0] * rate), int(RINGDOWN_SECONDS * rate))
    fade = compute_taper(-indices / rate, FADE_IN_SECONDS)
    periodic = np.zeros((2, STORED_SECONDS * rate))
    periodic[:, indices] = series[:, indices] * fade
    return fft.rfft(periodic)


def get_waveform_bank(population: PopulationSpec, approximant: str, size: int, stream: int) -> np.ndarray:
    """Return the `generate_stored_waveform` of `size` binaries from `population`. The bank is built once and
    cached.

    Args:
        stream: Index of the random stream. Banks of different streams share no binary.

    Returns:
        A memory-mapped complex64 array of shape (size, 2, bins).
    """

    def write_bank(path: Path) -> None:
        if approximant not in VALIDATED_APPROXIMANTS:
            _check_in_subprocess(approximant, population)
        binaries = show_progress(
            draw_bank_binaries(population, approximant, size, stream), "Making waveforms"
        )
        write_in_parts(
            path,
            size,
            (generate_stored_waveform(approximant, binary)[None].astype("c8") for binary in binaries),
        )

    entry = get_cache_entry("waveforms", get_bank_cache_key(population, approximant, size, stream))
    return np.load(build_once(entry / "bank.npy", write_bank), mmap_mode="r")


def draw_bank_binaries(
    population: PopulationSpec, approximant: str, size: int, stream: int
) -> list[dict[str, float]]:
    """Draw the parameters of the binaries in the `get_waveform_bank` with these arguments, in its order."""
    precessing, rng = waveforms.supports_precession(approximant), np.random.default_rng([3, stream])
    return [get_population(population).draw_binary(rng, precessing) for _ in range(size)]


def get_bank_cache_key(population: PopulationSpec, approximant: str, size: int, stream: int) -> list[object]:
    """Return everything that a `get_waveform_bank` depends on, including the source code."""
    modules = sys.modules[__name__], populations, conversions, priors, waveforms
    code = [inspect.getsource(module) for module in modules]
    return [population, approximant, size, stream, code, version("pycbc")]


def _check_in_subprocess(approximant: str, population: PopulationSpec) -> None:
    """Validate `approximant` in a subprocess, because some approximants crash the calling process."""
    waveforms.get_lal_approximant(approximant)
    command = [
        sys.executable,
        "-m",
        "denoise.mergers.sim.approximant_check",
        approximant,
        json.dumps(population),
    ]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode == 0:
        return
    alternatives = " or ".join(VALIDATED_APPROXIMANTS)
    if "LAL_DATA_PATH" in process.stderr:
        raise DenoiseError(
            f"{approximant} needs data files that do not come with LALSuite. Download them from "
            f"lalsuite-waveform-data and set LAL_DATA_PATH, or choose {alternatives}."
        )
    message = process.stdout.strip().rpartition("\n")[2]
    raise DenoiseError(message or f"{approximant} crashes in LALSimulation. Choose {alternatives}.")
