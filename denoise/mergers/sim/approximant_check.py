"""Validation of an approximant: `python -m denoise.mergers.sim.approximant_check APPROXIMANT
POPULATION_JSON`.

If the approximant cannot simulate the population, it prints the reason and exits with status 1.
"""

import json
import sys

import numpy as np
from scipy import fft

from denoise.errors import DenoiseError
from denoise.mergers.physics.conversions import SOLAR_MASS_SECONDS
from denoise.mergers.physics.waveforms import VALIDATED_APPROXIMANTS
from denoise.mergers.sim.populations import PopulationSpec
from denoise.mergers.sim.waveforms import (
    MAX_FREQUENCY_HZ,
    RINGDOWN_SECONDS,
    draw_bank_binaries,
    generate_stored_waveform,
)

CANDIDATE_COUNT, CHECKED_COUNT = 200, 5
PEAK_TOLERANCE_SECONDS, PEAK_TOLERANCE_MASSES = 0.01, 30
"""Tolerance on the peak time: these seconds plus this multiple of GM/c³. Models that include the merger and
the ringdown stay within it."""
MIN_PEAK_POWER_RATIO = 0.6
"""Minimum peak power relative to the reference model. Inspiral-only models have less."""


def check_approximant(approximant: str, population: PopulationSpec) -> None:
    """Raise `DenoiseError` unless `approximant` agrees with the reference across the population's masses."""
    binaries = sorted(
        draw_bank_binaries(population, approximant, CANDIDATE_COUNT, 0), key=lambda b: b["mass1"] + b["mass2"]
    )
    for rank in np.linspace(0, CANDIDATE_COUNT - 1, CHECKED_COUNT).astype(int):
        # The amplitude of a face-on, non-precessing binary has a single peak.
        binary = {key: binaries[rank][key] for key in ("mass1", "mass2", "spin1z", "spin2z")}
        if failure := _describe_failure(approximant, binary):
            raise DenoiseError(
                f"{approximant} {failure} for masses of {binary['mass1']:.1f} and {binary['mass2']:.1f}. "
                "Choose a model of black holes with merger and ringdown, such as "
                f"{' or '.join(VALIDATED_APPROXIMANTS)}."
            )


def _describe_failure(approximant: str, binary: dict[str, float]) -> str | None:
    (time, power), (reference_time, reference_power) = (
        _find_peak(name, binary) for name in (approximant, VALIDATED_APPROXIMANTS[0])
    )
    if not power > MIN_PEAK_POWER_RATIO * reference_power:
        return "ends before the merger"
    tolerance = (
        PEAK_TOLERANCE_SECONDS
        + PEAK_TOLERANCE_MASSES * (binary["mass1"] + binary["mass2"]) * SOLAR_MASS_SECONDS
    )
    if abs(time - reference_time) > tolerance:
        return f"peaks {abs(time - reference_time) * 1e3:.0f} ms off the merger time"
    return None


def _find_peak(approximant: str, binary: dict[str, float]) -> tuple[float, float]:
    """Return the time of the peak, in seconds after the nominal merger, and its squared amplitude."""
    rate = 2 * MAX_FREQUENCY_HZ
    power = np.square(fft.irfft(generate_stored_waveform(approximant, binary))).sum(0)
    time = power.argmax() / rate
    return time if time <= RINGDOWN_SECONDS else time - len(power) / rate, power.max()


if __name__ == "__main__":
    try:
        check_approximant(sys.argv[1], json.loads(sys.argv[2]))
    except DenoiseError as error:
        print(" ".join(str(error).split()))
        sys.exit(1)
