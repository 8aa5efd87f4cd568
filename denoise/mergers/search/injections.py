"""Injection of simulated mergers into the user's noise, and the sensitive distance that follows.

Almost all sources that are uniform in volume are undetectable. So the sky position and the SNR are
importance-sampled, and each injection is weighted by the volume that it represents.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import igwn_segments as segments
import numpy as np
import pandas as pd
from scipy import fft, signal

from denoise.errors import DenoiseError
from denoise.mergers.constants import DETECTORS, WHITENED_RATE_HZ
from denoise.mergers.dsp.time_shift import compute_delay_phasors
from denoise.mergers.physics.conversions import compute_chirp_mass
from denoise.mergers.physics.priors import BinaryPrior, draw_uniform_masses, draw_uniform_spin
from denoise.mergers.search.background import Background
from denoise.mergers.search.chunk import CLUSTER_SECONDS, MAX_CHUNK_SECONDS, Block
from denoise.mergers.search.conditioning import STRAIN_UNIT, WhitenedStream
from denoise.mergers.search.searcher import Searcher
from denoise.mergers.search.segment import GATING_MARGIN_SECONDS, ConditionedSegment, build_block
from denoise.mergers.sim import waveforms
from denoise.mergers.sim.detectors import get_sky_table

DEFAULT_MASS_RANGE = (7.0, 50.0)
"""Range of the component masses in detector-frame solar masses, if the scan sets none."""
APPROXIMANT, MAX_SPIN = "IMRPhenomXPHM", 0.99
SNR_RANGE = (4.0, 100.0)
"""SNRs are drawn with a density of 1/SNR². Weaker signals are not found; louder ones fill a negligible
volume."""
SKY_CANDIDATE_COUNT = 256
"""Sky positions among which that of each injection is drawn."""
MATCH_WINDOW_SECONDS = 0.1
"""Maximum difference in seconds between an injection and the trigger that recovers it."""
SEARCH_WINDOW_SECONDS = CLUSTER_SECONDS + 0.25
"""Mean time searched on each side of an injection. A louder trigger there masks it, as in the real search."""
INJECTIONS_PER_CHUNK = MAX_CHUNK_SECONDS // 8
"""Injections that are searched together."""
PREMERGER_SECONDS = waveforms.STORED_SECONDS - waveforms.RINGDOWN_SECONDS - 0.1
"""Time before the merger at which a periodic stored waveform is zero, and is unwrapped."""
RATES_PER_MONTH = (1e5, 3e4, 1e4, 3000, 1000, 300, 100, 30, 10, 3, 1, 0.3, 0.1)
DAYS_PER_MONTH = 30
"""Days in a month, for rates."""


def run_injections(
    searcher: Searcher,
    conditioned_segments: Sequence[ConditionedSegment],
    count: int,
    masses: tuple[float, float] | None,
) -> list[dict[str, float]]:
    """Add each injection to its own copy of the ungated data, then gate and search that copy.

    Args:
        count: Number of injections, uniform over the searchable time of `conditioned_segments`.
        masses: Range of the component masses in solar masses, or None for `DEFAULT_MASS_RANGE`.

    Returns:
        The result of `add_merger` for each injection, with its `score`: −inf if no trigger recovers it.
    """
    spans = [
        (conditioned, names, span)
        for conditioned in conditioned_segments
        for names, intervals in conditioned.times.items()
        for span in intervals
    ]
    if not all(
        spectrum.band.calibrated
        for conditioned in conditioned_segments
        for stream in conditioned.streams
        for spectrum in stream.filters
    ):
        raise DenoiseError("--inject needs data in units of strain, and this is whitened or rescaled.")
    rng = np.random.default_rng(round(spans[0][2][0] * WHITENED_RATE_HZ) % 2**63)
    seconds = np.array([abs(span) for *_, span in spans])
    rows = []
    for (conditioned, detectors, span), span_count in zip(
        spans, rng.multinomial(count, seconds / seconds.sum()), strict=True
    ):
        for first in range(0, span_count, INJECTIONS_PER_CHUNK):
            times = rng.uniform(span[0], span[1], min(INJECTIONS_PER_CHUNK, span_count - first))
            rows += _search_injections(
                searcher, conditioned.streams[: len(detectors)], times, masses or DEFAULT_MASS_RANGE, rng
            )
    return rows


def _search_injections(
    searcher: Searcher,
    streams: Sequence[WhitenedStream],
    times: np.ndarray,
    masses: tuple[float, float],
    rng: np.random.Generator,
) -> list[dict[str, float]]:
    rows: list[dict[str, float]] = []
    blocks: list[Block] = []
    merger_times = []
    for time in times.tolist():
        search_window = segments.segment(time, time).protract(SEARCH_WINDOW_SECONDS)
        copies = [stream.crop(search_window.protract(GATING_MARGIN_SECONDS)) for stream in streams]
        rows.append(add_merger(copies, time, masses, rng))
        searcher.gate_glitches(copies)
        # Randomize the position of the merger within the searcher's windows.
        offset_seconds = rng.uniform(CLUSTER_SECONDS, 2 * SEARCH_WINDOW_SECONDS - CLUSTER_SECONDS)
        start = round((time - offset_seconds) * WHITENED_RATE_HZ) / WHITENED_RATE_HZ
        # The copies may overlap in time, so each block gets a separate start time.
        blocks.append(
            replace(
                build_block(copies, start, start + 2 * SEARCH_WINDOW_SECONDS),
                start=len(blocks) * 4 * SEARCH_WINDOW_SECONDS,
            )
        )
        merger_times.append(blocks[-1].start + time - start)
    triggers = searcher.search(blocks, 0).triggers
    for row, merger_time in zip(rows, merger_times, strict=True):
        is_near = (triggers["time"] - merger_time).abs() < MATCH_WINDOW_SECONDS
        row["score"] = float(triggers["score"][is_near].to_numpy().max(initial=-np.inf))
    return rows


def add_merger(
    streams: Sequence[WhitenedStream], time: float, masses: tuple[float, float], rng: np.random.Generator
) -> dict[str, float]:
    """Add a random merger to `streams` in place, arriving at H1 at GPS `time`.

    Returns:
        Its `gps_time`, masses, `distance_mpc`, optimal SNRs, and the `volume` in Mpc³ that it represents.
    """
    prior = BinaryPrior(
        partial(draw_uniform_masses, masses), partial(draw_uniform_spin, (0, MAX_SPIN), False)
    )
    binary = prior.draw_binary(rng)
    polarizations = waveforms.generate_stored_waveform(APPROXIMANT, binary) / STRAIN_UNIT
    table, points = get_sky_table(), rng.integers(len(get_sky_table().plus), size=SKY_CANDIDATE_COUNT)
    responses = np.stack([table.plus[points], table.cross[points]], -1).astype(float)
    taps = [stream.get_filter(time).taps for stream in streams]

    def whiten_polarizations(row: int, delay: float = 0.0) -> np.ndarray:
        """Whiten h₊ and h× at 1 Mpc. The merger is `PREMERGER_SECONDS + delay` after the filter's center."""
        phasors = compute_delay_phasors(waveforms.FREQUENCIES, PREMERGER_SECONDS + delay, double=True)
        delayed = polarizations * phasors
        return signal.fftconvolve(fft.irfft(delayed) * WHITENED_RATE_HZ, taps[row][None], axes=1)

    overlaps = np.stack([pair @ pair.T for pair in map(whiten_polarizations, range(2))])
    snr_at_1mpc = np.sqrt(np.einsum("pdi,dij,pdj->pd", responses[:, :2], overlaps, responses[:, :2]))
    cubed_snrs = np.linalg.norm(snr_at_1mpc, axis=1) ** 3
    point = rng.choice(SKY_CANDIDATE_COUNT, p=cubed_snrs / cubed_snrs.sum())
    snr = 1 / rng.uniform(1 / SNR_RANGE[1], 1 / SNR_RANGE[0])
    distance = np.cbrt(cubed_snrs[point]) / snr

    for row, stream in enumerate(streams):
        arrival = (
            time - stream.first_index / WHITENED_RATE_HZ + float(table.delay[points[point], row])
        ) * WHITENED_RATE_HZ
        first = round(arrival - PREMERGER_SECONDS * WHITENED_RATE_HZ)
        subsample_delay = (arrival - first) / WHITENED_RATE_HZ - PREMERGER_SECONDS
        waveform = responses[point, row] @ whiten_polarizations(row, subsample_delay)
        target = stream.series[first - len(taps[row]) // 2 :][: len(waveform)]
        target += waveform / distance * (target != 0)
    return {
        "gps_time": time,
        "mass1": binary["mass1"],
        "mass2": binary["mass2"],
        "chirp_mass": compute_chirp_mass(binary["mass1"], binary["mass2"]),
        "distance_mpc": distance,
        "snr": snr,
        **{f"snr_{name}": snr_at_1mpc[point, row] / distance for row, name in enumerate(DETECTORS[:2])},
        "volume": 4 * np.pi * cubed_snrs.mean() / snr**2 * (1 / SNR_RANGE[0] - 1 / SNR_RANGE[1]),
    }


def compute_sensitive_distances(injections: pd.DataFrame, background: Background) -> pd.DataFrame:
    """Compute the sensitive distance at each rate of `RATES_PER_MONTH` that `background` resolves.

    Returns:
        A table of `false_alarms_per_day`, the `score` threshold, the number `found`, `distance_mpc` and its
        standard error `error_mpc`.
    """
    rows = []
    for per_month in RATES_PER_MONTH:
        if math.isfinite(threshold := background.get_threshold(per_month / DAYS_PER_MONTH)):
            is_found = injections["score"] >= threshold
            volumes = injections["volume"] * is_found
            distance = np.cbrt(volumes.mean() * 3 / (4 * np.pi))
            error = distance / 3 * volumes.sem(ddof=0) / volumes.mean() if is_found.any() else 0.0
            rows.append((per_month / DAYS_PER_MONTH, threshold, is_found.sum(), distance, error))
    return pd.DataFrame(rows, columns=["false_alarms_per_day", "score", "found", "distance_mpc", "error_mpc"])
