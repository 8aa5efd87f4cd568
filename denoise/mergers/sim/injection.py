"""Projection of stored waveforms to the strain in each detector."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from denoise.mergers.constants import G2NET_RATE_HZ, G2NET_SAMPLES, WINDOW_SECONDS, get_detector_indices
from denoise.mergers.dsp.matched_filter import compute_optimal_snr
from denoise.mergers.dsp.time_shift import compute_delay_phasors
from denoise.mergers.sim.detectors import SkyResponse, get_sky_table
from denoise.mergers.sim.populations import Population
from denoise.mergers.sim.waveforms import FREQUENCIES, STORED_SECONDS
from denoise.runtime.devices import get_constant, get_index_tensor

WAVEFORM_FREQUENCIES = torch.from_numpy(FREQUENCIES).float()
SKY_CANDIDATE_COUNT = 24
"""Random directions among which one is drawn with a probability proportional to its sensitive volume."""


class Sources(NamedTuple):
    """The drawn parameters of n mergers, from which any device can synthesize their strain."""

    polarizations: Tensor
    """Complex h₊ and h× in strain/Hz, shape (n, 2, bins)."""
    response: Tensor
    """Antenna patterns F₊ and F× of H1, L1 and V1, shape (n, 3, 2)."""
    delay: Tensor
    """Arrival times in seconds after H1, shape (n, 3)."""
    snr: Tensor
    merger_time: Tensor
    phase: Tensor
    asd: Tensor
    """ASDs (3, bins) in 1/√Hz that define `snr`."""


def stack_antenna_patterns(sky: SkyResponse) -> Tensor:
    """Return F₊ and F× of the n directions of `sky` as one float32 tensor (n, 3, 2)."""
    return torch.from_numpy(np.stack([sky.plus, sky.cross], -1)).float()


def apply_response(polarizations: Tensor, response: Tensor) -> Tensor:
    """Project `polarizations` (n, 2, bins) with the antenna patterns `response` (n, 3, 2): (n, 3, bins)."""
    projected = response @ torch.view_as_real(polarizations).flatten(-2)
    return torch.view_as_complex(projected.unflatten(-1, (-1, 2)))


def synthesize_strain(spectra: Tensor, merger_times: Tensor) -> Tensor:
    """Convert `spectra` (..., bins) in strain/Hz to strain (..., 4096), merging at `merger_times` (...)
    seconds.
    """
    frequencies = get_constant(WAVEFORM_FREQUENCIES, spectra.device)
    delayed = spectra * compute_delay_phasors(frequencies, merger_times.float())
    return torch.fft.irfft(delayed.mul_(G2NET_RATE_HZ), STORED_SECONDS * G2NET_RATE_HZ)[..., :G2NET_SAMPLES]


def interpolate_asd(asd: Tensor) -> Tensor:
    """Interpolate a 2 s sample's `asd` (detectors, 2049) to the frequencies of the stored waveforms."""
    frequencies = np.arange(asd.shape[-1]) / WINDOW_SECONDS
    return torch.from_numpy(
        np.stack([np.interp(FREQUENCIES, frequencies, row) for row in asd.numpy()])
    ).float()


def draw_signals(
    polarizations: np.ndarray,
    population: Population,
    asd: Tensor,
    detectors: Sequence[str],
    snr_factor: float,
    rng: np.random.Generator,
) -> dict[str, Tensor]:
    """Draw a sky position, a phase, a merger time and an SNR for each waveform, and synthesize its strain.

    Args:
        polarizations: Stored waveforms, shape (n, 2, bins).
        asd: ASDs (3, 2049) of H1, L1 and V1 in 1/√Hz, which define the SNR.
        snr_factor: Factor on the population's SNR.

    Returns:
        `signal` (n, detectors, 4096) as strain, network `snr` (n,), and `merger_time` (n,) at H1 in seconds.
    """
    sources = draw_sources(polarizations, population, asd, snr_factor, rng)
    return synthesize_signals(sources, population, detectors)


def draw_sources(
    polarizations: np.ndarray,
    population: Population,
    asd: Tensor,
    snr_factor: float,
    rng: np.random.Generator,
) -> Sources:
    """Draw the random parameters of `draw_signals`, on the CPU."""
    count, table = len(polarizations), get_sky_table()
    sky_indices = rng.integers(len(table.plus), size=count)
    if population.in_volume:
        sky_indices = _draw_sky_indices_by_volume(
            polarizations, asd, get_detector_indices(population.snr_detectors), rng
        )
    sky = SkyResponse(*(column[sky_indices] for column in table))
    snr = torch.from_numpy(snr_factor * population.draw_snr(rng, count)).float()
    merger_time = torch.from_numpy(rng.uniform(*population.merger_times, count)).float()
    phase = torch.from_numpy(rng.uniform(0, 2 * np.pi, count)).float()
    geometry = stack_antenna_patterns(sky), torch.from_numpy(sky.delay)
    return Sources(torch.from_numpy(polarizations), *geometry, snr, merger_time, phase, interpolate_asd(asd))


def synthesize_signals(
    sources: Sources, population: Population, detectors: Sequence[str]
) -> dict[str, Tensor]:
    """Compute the result of `draw_signals` from `sources`, on their device."""
    rows, snr_rows = (
        get_index_tensor(tuple(get_detector_indices(names)), sources.snr.device)
        for names in (detectors, population.snr_detectors)
    )
    spectra = apply_response(sources.polarizations, sources.response)
    unscaled = compute_optimal_snr(spectra, sources.asd, STORED_SECONDS)[:, snr_rows].norm(dim=1)
    scaled = spectra[:, rows] * torch.polar(sources.snr / unscaled, sources.phase)[:, None, None]
    signal = synthesize_strain(scaled, sources.merger_time[:, None] + sources.delay[:, rows])
    return {"signal": signal, "snr": sources.snr, "merger_time": sources.merger_time}


def _draw_sky_indices_by_volume(
    polarizations: np.ndarray, asd: Tensor, rows: Sequence[int], rng: np.random.Generator
) -> np.ndarray:
    """Draw a sky table index for each waveform, in proportion to the cube of its SNR in the detectors
    `rows`."""
    table, spectra = get_sky_table(), torch.from_numpy(polarizations)[:, :, None]
    sky_indices = rng.integers(len(table.plus), size=(len(polarizations), SKY_CANDIDATE_COUNT))
    snr = compute_optimal_snr(spectra, interpolate_asd(asd)[rows], STORED_SECONDS).double().numpy()
    response = np.stack([table.plus[sky_indices], table.cross[sky_indices]], 2)[..., rows]
    log_volume = 1.5 * np.log(np.square(response * snr[:, None]).sum((2, 3)))
    return sky_indices[
        np.arange(len(sky_indices)), (log_volume + rng.gumbel(size=sky_indices.shape)).argmax(1)
    ]
