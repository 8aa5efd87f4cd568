"""Recovery of one event: the signal with its uncertainty, and the strain with glitches subtracted."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from denoise.errors import DenoiseError
from denoise.mergers.io.catalogue import StrainIndex, find_strain
from denoise.mergers.io.strain import CBC_CAT1, CBC_CAT2, DATA, Strain
from denoise.mergers.recovery import outputs
from denoise.mergers.recovery.analysis import InferenceResult, run_inference
from denoise.mergers.recovery.conditioning import ConditionedStrain, condition_strain
from denoise.mergers.recovery.event import Event, draw_parameter_samples
from denoise.mergers.recovery.network import NetworkFilters
from denoise.mergers.recovery.reconstruction import reconstruct_detectors
from denoise.mergers.recovery.segment import BAND_HZ, TIME_WINDOW_SECONDS

OUTPUT_WINDOW_SECONDS = 256
"""Time on each side of the event that the output spans, if the input is longer."""
MIN_UNFILTERED_CUTOFF_HZ = 450.0
"""The usable band of unfiltered strain extends above this frequency, at any supported sample rate."""
FLAG_NAMES = {DATA: "DATA", CBC_CAT1: "CBC_CAT1", CBC_CAT2: "CBC_CAT2"}


def recover(
    *strains: Any, at: float, output: str | Path | None = None, seed: int = 0, device: str = "auto"
) -> Event:
    """Search for a merger within 0.2 s of a time, and fit it jointly with any nearby glitches.

    Args:
        strains: Files, directories, patterns, or PyCBC or GWpy time series, of any of H1, L1 and V1. Series
            that do not name their detector are taken as H1, L1 and V1, in that order.
        at: GPS time in seconds.
        output: Directory for `event.json`, `event.h5`, `posterior.csv`, `report.html` and two WAV files.
        seed: Random seed. The same seed gives the same result.
        device: Where the network runs: `auto`, `cpu`, `cuda` or `cuda:N`.

    Returns:
        The detection, the posterior samples, and each detector's signal, glitch and cleaned strain.

    Raises:
        DenoiseError: If an argument is invalid, or no detector has usable data at `at`.
    """
    at = _parse_gps_time(at)
    if seed < 0:
        raise DenoiseError("The seed cannot be negative.")
    strain_index = find_strain(*strains)
    if output is not None:
        strain_index = outputs.exclude_previous_outputs(strain_index, Path(output))
        outputs.check_output_directory(Path(output), strain_index.files)
    inputs, conditioned, notes = _read_detectors(strain_index, at)
    rng = np.random.default_rng(seed)
    inference = run_inference(conditioned, at, NetworkFilters(device), rng)
    event = Event(
        at=at,
        log_odds=inference.log_odds,
        reconstructions=reconstruct_detectors(inference, conditioned, inputs, rng),
        samples=draw_parameter_samples(inference, rng),
        effective_draws=inference.posterior.effective_draws if inference.posterior else 0.0,
        notes=[*_describe_neighbor(inference), *notes],
    )
    if output is not None:
        outputs.write_event(event, Path(output))
    return event


def _parse_gps_time(at: Any) -> float:
    try:
        seconds = float(at)
    except TypeError, ValueError:
        seconds = math.nan
    if not math.isfinite(seconds):
        raise DenoiseError(f"{at} is not a GPS time. Give it in seconds, such as 1126259462.4.")
    return seconds


def _read_detectors(
    strain_index: StrainIndex, at: float
) -> tuple[list[Strain], list[ConditionedStrain], list[str]]:
    """Return the raw and the conditioned strain of the detectors that have data at `at`, and any warnings."""
    inputs, conditioned, notes, skipped = [], [], [], set(strain_index.skipped)
    for detector in strain_index.detectors:
        spans = strain_index.spans(detector)
        if at not in spans:
            start, end = min(spans, key=lambda span: max(span[0] - at, at - span[1]))
            notes.append(
                f"{detector} has no data at that time; the nearest are GPS {start:.0f} to {end:.0f}."
            )
            continue
        start, end = spans[spans.find(at)]
        strain = strain_index.read(
            detector,
            max(start, math.floor(at) - OUTPUT_WINDOW_SECONDS),
            min(end, math.floor(at) + OUTPUT_WINDOW_SECONDS),
        )
        skipped.update(strain.skipped)
        try:
            detector_data = condition_strain(strain, at)
        except DenoiseError as error:
            notes.append(str(error))
            continue
        inputs.append(strain)
        conditioned.append(detector_data)
        notes += _describe_data(strain, detector_data, at)
    notes += map(str, sorted(skipped))
    if not conditioned:
        raise DenoiseError("\n".join([f"Nothing can be recovered at GPS {at:.3f}.", *notes]))
    return inputs, conditioned, notes


def _describe_data(strain: Strain, detector_data: ConditionedStrain, at: float) -> Iterator[str]:
    name = strain.detector
    nearby_seconds = slice(
        int(at - TIME_WINDOW_SECONDS - strain.start), int(at + TIME_WINDOW_SECONDS - strain.start) + 1
    )
    if failed := [
        flag for bit, flag in FLAG_NAMES.items() if not strain.passes_quality(bit)[nearby_seconds].all()
    ]:
        yield f"{name} fails {' and '.join(failed)} at that time. The data is used regardless."
    if strain.injected()[nearby_seconds].any():
        yield f"{name} has a hardware injection at that time: a signal there is not astrophysical."
    low, high = detector_data.band
    if low > BAND_HZ[0] or high < MIN_UNFILTERED_CUTOFF_HZ:
        yield f"{name} has been filtered, so only {low:.0f} to {high:.0f} Hz is used."
    if (detector_data.response != 1).any():
        yield f"{name} is whitened or not in units of strain. Its results are in the input's units."


def _describe_neighbor(inference: InferenceResult) -> Iterator[str]:
    if inference.neighbor_time is not None:
        yield (
            f"There is a merger at GPS {inference.neighbor_time:.3f}, "
            f"more than {TIME_WINDOW_SECONDS} s away. It remains in the cleaned strain. "
            "Pass that time as --at to recover it."
        )
