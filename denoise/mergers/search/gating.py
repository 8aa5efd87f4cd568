"""Gating of loud glitches in whitened streams. Transients that resemble a merger are never gated."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal

from denoise.mergers.constants import WHITENED_RATE_HZ
from denoise.mergers.dsp.inpainting import inpaint
from denoise.mergers.search.conditioning import WhitenedStream

ENERGY_WINDOW_SAMPLES = WHITENED_RATE_HZ // 8
MIN_TRANSIENT_ENERGY = 150.0
"""Excess energy (squared SNR) in `ENERGY_WINDOW_SAMPLES`. In noise its standard deviation is 14. The
network handles weaker transients."""
GATE_HALF_WIDTHS_SAMPLES = tuple(WHITENED_RATE_HZ >> n for n in range(6, -1, -1))
"""Half widths of the gates that are tried, in ascending order."""
MAX_EDGE_POWER = 2.5
"""A gate is wide enough if the mean square at both its edges is below this. In noise it is 1."""
COINCIDENCE_WINDOW_SECONDS, MAX_ENERGY_RATIO = 0.025, 9.0
"""Transients in two detectors that agree within this time and this energy ratio are never gated."""
INSPIRAL_SECONDS, RINGDOWN_SECONDS = 2.0, 0.15
"""Time before and after a merger in which weaker transients are considered part of it."""


class Gate(NamedTuple):
    """A gate of length `seconds`, centered on `time`, that removed a glitch of that `snr`."""

    detector: str
    time: float
    seconds: float
    snr: float


class _Transient(NamedTuple):
    energy: float
    time: float
    stream: WhitenedStream


def gate_glitches(
    streams: Sequence[WhitenedStream], is_merger_like: Callable[[WhitenedStream, float, float], bool]
) -> list[Gate]:
    """Inpaint glitches in place, in descending order of energy.

    Args:
        streams: Whitened strain of H1, L1 and optionally V1.
        is_merger_like: Classifies a transient, given its stream, GPS time and energy.

    Returns:
        The gates, sorted by GPS time.
    """
    transients = [transient for stream in streams for transient in _find_transients(stream)]
    mergers: list[_Transient] = []
    gates = []
    for transient in sorted(transients, key=lambda transient: -transient.energy):
        _, time, stream = transient
        center = round(time * WHITENED_RATE_HZ) - stream.first_index
        # Recompute the energy: gating a louder glitch may have removed this transient as its ringing.
        window = slice(max(0, center - ENERGY_WINDOW_SAMPLES // 2), center + ENERGY_WINDOW_SAMPLES // 2)
        energy = float(np.square(stream.series[window]).sum()) - ENERGY_WINDOW_SAMPLES
        is_part_of_merger = any(
            other.stream is stream and -INSPIRAL_SECONDS < time - other.time < RINGDOWN_SECONDS
            for other in mergers
        )
        if energy < MIN_TRANSIENT_ENERGY / 2 or is_part_of_merger:
            continue
        nearby = [
            other
            for other in transients
            if other.stream is not stream and abs(other.time - time) < RINGDOWN_SECONDS
        ]
        if any(_is_coincident(transient, candidate) for candidate in nearby) or is_merger_like(
            stream, time, energy
        ):
            mergers.append(transient)
        else:
            # Do not widen the gate over an adjacent merger that the other detectors observe.
            signal_energy = max((other.energy for other in nearby), default=0.0)
            seconds = (
                _inpaint_gate(
                    stream, center, time, MAX_EDGE_POWER + signal_energy / (ENERGY_WINDOW_SAMPLES // 2)
                )
                / WHITENED_RATE_HZ
            )
            gates.append(Gate(stream.detector, time, seconds, energy**0.5))
    return sorted(gates, key=lambda other: other.time)


def _is_coincident(first: _Transient, second: _Transient) -> bool:
    ratio = first.energy / second.energy
    return (
        abs(first.time - second.time) < COINCIDENCE_WINDOW_SECONDS
        and 1 / MAX_ENERGY_RATIO < ratio < MAX_ENERGY_RATIO
    )


def _find_transients(stream: WhitenedStream) -> list[_Transient]:
    power = np.square(stream.series)
    energy = (ndimage.uniform_filter1d(power, ENERGY_WINDOW_SAMPLES) - 1) * ENERGY_WINDOW_SAMPLES
    transients = []
    for peak in signal.find_peaks(energy, height=MIN_TRANSIENT_ENERGY, distance=ENERGY_WINDOW_SAMPLES)[0]:
        begin = max(0, peak - ENERGY_WINDOW_SAMPLES // 2)
        peak_index = (
            begin + ndimage.gaussian_filter1d(power[begin : peak + ENERGY_WINDOW_SAMPLES // 2], 3).argmax()
        )
        transients.append(
            _Transient(energy[peak], (peak_index + stream.first_index) / WHITENED_RATE_HZ, stream)
        )
    return transients


def _inpaint_gate(stream: WhitenedStream, center: int, time: float, max_edge_power: float) -> int:
    """Inpaint the shortest gate whose edges are below `max_edge_power`, and return its length in samples."""
    taps = stream.get_filter(time).taps
    half_length = len(taps) // 2
    for half_width in GATE_HALF_WIDTHS_SAMPLES:
        indices = np.arange(center - half_width - half_length, center + half_width + half_length)
        original = stream.series.take(indices, mode="clip").astype(np.float64)
        result = inpaint(original, taps)
        edges = (
            result[half_length - ENERGY_WINDOW_SAMPLES // 2 : half_length],
            result[-half_length : ENERGY_WINDOW_SAMPLES // 2 - half_length],
        )
        if max(np.square(edge).mean() for edge in edges) < max_edge_power:
            break
    is_valid = original != 0
    stream.series[indices[is_valid]] = result[is_valid]
    return 2 * half_width
