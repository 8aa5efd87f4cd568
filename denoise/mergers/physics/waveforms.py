"""Frequency-domain waveforms from LALSimulation, with the merger at time 0.

`generate_polarizations` evaluates any approximant on a uniform grid. The other generators evaluate the
IMRPhenomX models for a batch of binaries at arbitrary frequencies, as relative binning requires. PyCBC and
LALSimulation are slow to import, so each function imports them when it is called.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from scipy import fft

from denoise.errors import DenoiseError
from denoise.mergers.dsp.time_shift import compute_delay_phasors
from denoise.mergers.physics.conversions import SOLAR_MASS_SECONDS

VALIDATED_APPROXIMANTS = ("IMRPhenomXAS", "IMRPhenomXPHM")
"""Approximants that are known to work for every population."""
TIME_DOMAIN_RATE_HZ = 8192
"""Sample rate of time-domain models, which reject a Nyquist frequency below the ringdown's."""
MAX_GEOMETRIC_START_FREQUENCY = 0.007
"""Highest start frequency times GM/c³ of time-domain models, which need several orbits before the merger."""
MODES_BY_HARMONIC = {2: [(2, 2), (3, 2)], 1: [(2, 1)], 3: [(3, 3)], 4: [(4, 4)]}
"""IMRPhenomXPHM's co-precessing modes (l, m) for each harmonic m, the dominant one first."""
HARMONICS = np.array(list(MODES_BY_HARMONIC))
REFERENCE_DISTANCE_METERS = 1e4
"""Distance of the batch generators' sources, at which squared amplitudes fit float32."""
FACE_ON_FACTOR = np.sqrt(5 / (16 * np.pi))
"""Spherical-harmonic factor from IMRPhenomXAS's (2, 2) mode to a face-on polarization."""


def generate_polarizations(
    approximant: str, binary: Mapping[str, float], duration: int, band: tuple[float, int]
) -> np.ndarray:
    """Generate h₊ and h× of one binary on a uniform frequency grid.

    Args:
        approximant: Name of a frequency-domain or time-domain model in LALSimulation.
        binary: Arguments of PyCBC's waveform generators, such as `mass1`.
        duration: Inverse of the frequency step, in seconds.
        band: Start frequency of the waveform and last frequency of the grid, in Hz.

    Returns:
        Spectra in strain/Hz at 1 Mpc, shape (2, duration × band[1] + 1), from 0 Hz.

    Raises:
        DenoiseError: If the approximant is unknown, or fails for this binary.
    """
    generate = _generate_in_time_domain if _is_time_domain(approximant) else _generate_in_frequency_domain
    try:
        return np.stack(generate(duration, band[0], band[1], approximant=approximant, **binary))
    except (RuntimeError, ValueError, KeyError) as error:
        raise DenoiseError(
            f"{approximant} fails for masses of {binary['mass1']:.1f} and {binary['mass2']:.1f} ({error}). "
            f"Choose another approximant, such as {' or '.join(VALIDATED_APPROXIMANTS)}."
        ) from error


def generate_face_on(masses: np.ndarray, aligned_spins: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Generate h₊ of face-on IMRPhenomXAS binaries at `REFERENCE_DISTANCE_METERS`.

    Args:
        masses: Solar masses, shape (n, 2), the primary first.
        aligned_spins: Dimensionless spins along the orbital angular momentum, shape (n, 2).
        frequencies: In Hz, ascending, shape (bins,).

    Returns:
        complex64 spectra of shape (n, bins).
    """
    import lal
    from lalsimulation import SimIMRPhenomXASFrequencySequence

    sequence = _build_lal_sequence(frequencies)
    spectra = np.empty((len(masses), len(frequencies)), np.complex64)
    for spectrum, pair, spins in zip(spectra, masses, aligned_spins, strict=True):
        reference_frequency = compute_reference_frequency(pair.sum())
        spectrum[:] = SimIMRPhenomXASFrequencySequence(
            sequence, *(pair * lal.MSUN_SI), *spins, REFERENCE_DISTANCE_METERS, 0, reference_frequency, None
        ).data.data
    return spectra * np.float32(FACE_ON_FACTOR)


def apply_inclination(face_on: np.ndarray, cos_inclination: np.ndarray) -> np.ndarray:
    """Convert face-on spectra (n, bins) to h₊ and h× of one harmonic, shape (n, 1, 2, bins)."""
    factors = np.stack([(1 + cos_inclination**2) / 2, -1j * cos_inclination], -1).astype(np.complex64)
    return factors[:, None, :, None] * face_on[:, None, None]


def generate_harmonics(
    masses: np.ndarray, spins: np.ndarray, inclinations: np.ndarray, frequencies: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    """Generate IMRPhenomXPHM binaries at `REFERENCE_DISTANCE_METERS`, split into `HARMONICS`.

    With the spins fixed relative to the line of sight, the waveform at orbital phase φ is the sum of the
    harmonics, each times exp(imφ) (Roulet et al. 2022, arXiv:2207.03508). So φ needs no further evaluation.

    Args:
        masses: Solar masses, shape (n, 2), the primary first.
        spins: Dimensionless spin vectors at `compute_reference_frequency`, shape (n, 2, 3).
        inclinations: In radians, shape (n,).
        frequencies: In Hz, ascending, shape (bins,).
        mask: Boolean, shape (harmonics, bins). Each harmonic is zero below its first true bin.

    Returns:
        complex64 h₊ and h×, shape (n, harmonics, 2, bins).
    """
    import lal
    from lalsimulation import SimIMRPhenomXPHMFrequencySequence

    spectra = np.zeros((len(masses), len(HARMONICS), 2, len(frequencies)), np.complex64)
    distances, phases = np.full(len(masses), REFERENCE_DISTANCE_METERS), np.zeros(len(masses))
    references = [compute_reference_frequency(total_mass) for total_mass in masses.sum(1)]
    columns = masses * lal.MSUN_SI, spins.reshape(-1, 6), distances, inclinations, phases, references
    rows = np.column_stack(columns).tolist()
    for index, (modes, bins) in enumerate(zip(MODES_BY_HARMONIC.values(), mask, strict=True)):
        if not bins.any():
            continue
        first_bin = bins.argmax()
        sequence, options = _build_lal_sequence(frequencies[first_bin:]), _build_mode_options(modes)
        for spectrum, row in zip(spectra[:, index, :, first_bin:], rows, strict=True):
            plus, cross = SimIMRPhenomXPHMFrequencySequence(sequence, *row, options)
            spectrum[0], spectrum[1] = plus.data.data, cross.data.data
    return spectra


def compute_reference_frequency(total_mass: float) -> float:
    """Return the frequency in Hz that defines spins and inclination. It is in the late inspiral."""
    return min(60.0, 0.01 / (total_mass * SOLAR_MASS_SECONDS))


def supports_precession(approximant: str) -> bool:
    """Return whether `approximant` accepts in-plane spins."""
    import lalsimulation

    support = lalsimulation.SimInspiralGetSpinSupportFromApproximant(get_lal_approximant(approximant))
    return support == lalsimulation.SIM_INSPIRAL_PRECESSINGSPIN


def get_lal_approximant(approximant: str) -> int:
    """Return LALSimulation's enum value for `approximant`. Raise `DenoiseError` if PyCBC cannot call it."""
    import lalsimulation
    from pycbc.waveform import fd_approximants, td_approximants

    # PyCBC's own variants for template banks, such as IMRPhenomD_INTERP, do not preserve the merger time.
    if approximant not in (*fd_approximants(), *td_approximants()) or not hasattr(lalsimulation, approximant):
        raise DenoiseError(
            f"PyCBC has no approximant {approximant!r} from LALSimulation. Try {VALIDATED_APPROXIMANTS[0]}."
        )
    return getattr(lalsimulation, approximant)


@cache
def _is_time_domain(approximant: str) -> bool:
    import lalsimulation

    return not lalsimulation.SimInspiralImplementedFDApproximants(get_lal_approximant(approximant))


def _generate_in_frequency_domain(
    duration: int, f_lower: float, f_final: int, **arguments: Any
) -> list[np.ndarray]:
    from pycbc.waveform import get_fd_waveform

    pair = get_fd_waveform(delta_f=1 / duration, f_lower=f_lower, f_final=f_final, **arguments)
    for spectrum in pair:
        spectrum.resize(duration * f_final + 1)
    return [spectrum.numpy() for spectrum in pair]


def _generate_in_time_domain(
    duration: int, f_lower: float, f_final: int, **arguments: Any
) -> list[np.ndarray]:
    # PyCBC's own conversion takes the length from a reduced-order model, whose data files few users have.
    from pycbc.waveform import get_td_waveform

    length, frequencies = duration * TIME_DOMAIN_RATE_HZ, np.arange(duration * f_final + 1) / duration
    total_mass_seconds = (arguments["mass1"] + arguments["mass2"]) * SOLAR_MASS_SECONDS
    f_lower = min(f_lower, MAX_GEOMETRIC_START_FREQUENCY / total_mass_seconds)
    spectra = []
    for series in get_td_waveform(delta_t=1 / TIME_DOMAIN_RATE_HZ, f_lower=f_lower, **arguments):
        tail = series.taper_timeseries("start")[max(0, len(series) - length) :]
        phasors = compute_delay_phasors(frequencies, float(tail.start_time), double=True)
        spectra.append(fft.rfft(tail.numpy(), length)[: len(frequencies)] * phasors / TIME_DOMAIN_RATE_HZ)
    return spectra


def _build_lal_sequence(frequencies: np.ndarray) -> Any:
    import lal

    sequence = lal.CreateREAL8Sequence(len(frequencies))
    sequence.data = frequencies
    return sequence


def _build_mode_options(modes: list[tuple[int, int]]) -> Any:
    import lal
    import lalsimulation

    options, mode_array = lal.CreateDict(), lalsimulation.SimInspiralCreateModeArray()
    for mode in modes:
        lalsimulation.SimInspiralModeArrayActivateMode(mode_array, *mode)
    lalsimulation.SimInspiralWaveformParamsInsertModeArray(options, mode_array)
    return options
