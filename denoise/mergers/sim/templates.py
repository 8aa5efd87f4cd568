"""A small template bank that covers a population, selected from its simulated waveforms."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.signal import windows
from torch import Tensor

from denoise.mergers.constants import G2NET_SAMPLES, WINDOW_SECONDS
from denoise.mergers.dsp.backend import compute_squared_magnitude
from denoise.mergers.dsp.whitening import compute_whitening_gain
from denoise.mergers.physics.conversions import compute_chirp_mass
from denoise.mergers.sim.detectors import DESIGN_CURVES, NOISE_SEGMENT_SAMPLES, get_design_asd
from denoise.mergers.sim.populations import PopulationSpec
from denoise.mergers.sim.waveforms import (
    MAX_FREQUENCY_HZ,
    STORED_SECONDS,
    draw_bank_binaries,
    get_bank_cache_key,
    get_waveform_bank,
)
from denoise.runtime.cache import build_once, get_cache_entry

APPROXIMANT = "IMRPhenomXAS"
RANDOM_STREAM = 3
"""Streams 0 to 2 are the data splits, so no template is a training or a test signal."""
SECONDS_BEFORE, SECONDS_AFTER = 1.5, 0.15
CANDIDATES_PER_TEMPLATE, SMALL_BANK_CANDIDATES_PER_TEMPLATE = 5, 12
ASSIGNMENT_INVERSE_TEMPERATURE = 18.0
"""Scales the softmax that assigns signals to templates: half the squared SNR of a marginal signal."""


class TemplateBank(NamedTuple):
    """A template bank."""

    spectra: Tensor
    """Unwhitened, (count, 1025) at 0.5 Hz, with the merger at time 0 and a peak magnitude of 1."""
    prior: Tensor
    """Fraction of the population that is assigned to each template, shape (count,)."""
    log_chirp_mass: Tensor
    """Mean and standard deviation of ln(chirp mass in solar masses) over that fraction, shape (count, 2)."""


def get_template_bank(population: PopulationSpec, count: int) -> TemplateBank:
    """Return a bank of `count` templates for `population`. It is built once and cached."""
    candidate_count = max(
        CANDIDATES_PER_TEMPLATE * count, min(1500, SMALL_BANK_CANDIDATES_PER_TEMPLATE * count)
    )

    def write_bank(path: Path) -> None:
        spectra = _crop_to_window(
            get_waveform_bank(population, APPROXIMANT, candidate_count, RANDOM_STREAM)[:, 0]
        )
        matches = _compute_squared_matches(spectra)
        selected = _select_greedy_cover(matches, count)
        assignments = (ASSIGNMENT_INVERSE_TEMPERATURE * matches[selected]).softmax(0)
        binaries = draw_bank_binaries(population, APPROXIMANT, candidate_count, RANDOM_STREAM)
        log_chirp_masses = (
            torch.tensor([compute_chirp_mass(binary["mass1"], binary["mass2"]) for binary in binaries])
            .log()
            .float()
        )
        weights = assignments / assignments.sum(1, keepdim=True)
        mean = weights @ log_chirp_masses
        std = (weights * (log_chirp_masses - mean[:, None]).square()).sum(1).sqrt()
        bank = TemplateBank(spectra[selected], assignments.mean(1), torch.stack([mean, std], 1))
        np.savez(path, **{name: values.numpy() for name, values in bank._asdict().items()})

    key = [
        get_bank_cache_key(population, APPROXIMANT, candidate_count, RANDOM_STREAM),
        count,
        Path(__file__).read_text("utf-8"),
    ]
    with np.load(build_once(get_cache_entry("templates", key) / "templates.npz", write_bank)) as stored:
        return TemplateBank(*(torch.from_numpy(stored[name]) for name in TemplateBank._fields))


def _crop_to_window(spectra: np.ndarray) -> Tensor:
    """Crop stored waveforms (n, bins) to a 2 s window, and scale each spectrum to a peak magnitude of 1."""
    rate = 2 * MAX_FREQUENCY_HZ
    series = torch.fft.irfft(torch.tensor(spectra), STORED_SECONDS * rate)
    indices = torch.arange(-int(SECONDS_BEFORE * rate), int(SECONDS_AFTER * rate))
    periodic = torch.zeros(len(series), int(WINDOW_SECONDS * rate))
    periodic[:, indices] = series[:, indices] * torch.from_numpy(windows.tukey(len(indices), 0.12)).float()
    cropped = torch.fft.rfft(periodic)
    return cropped / cropped.abs().amax(1, keepdim=True)


def _compute_squared_matches(spectra: Tensor) -> Tensor:
    """Compute the squared match of every pair below 276 Hz, maximized over time and phase."""
    asd = get_design_asd(DESIGN_CURVES[0])[:: NOISE_SEGMENT_SAMPLES // G2NET_SAMPLES]
    whitened = (spectra * (compute_whitening_gain(asd, WINDOW_SECONDS) * asd.max())[: spectra.shape[1]])[
        :, 40:552
    ]
    whitened /= whitened.norm(dim=1, keepdim=True)
    # Similar waveforms peak within 30 ms of each other. The greedy selection has ties, so a change in the
    # rounding of these phasors changes the bank.
    phasors = torch.exp(
        2j * torch.pi * torch.outer(torch.arange(-15, 16) / 512, torch.arange(512) / WINDOW_SECONDS)
    )
    best = torch.zeros(len(spectra), len(spectra))
    for phasor in phasors:
        overlap = (whitened * phasor) @ whitened.T.conj()
        torch.maximum(best, compute_squared_magnitude(overlap), out=best)
    return best


def _select_greedy_cover(matches: Tensor, count: int) -> list[int]:
    """Greedily select the `count` rows that maximize the mean over columns of the best match."""
    selected: list[int] = []
    best = torch.zeros(len(matches))
    gains = matches.sum(1)
    while len(selected) < count:
        selected.append(int(gains.argmax()))
        row = matches[selected[-1]]
        is_improved = row > best
        # Only the columns that this row improves change any other row's gain.
        gains -= (matches[:, is_improved].minimum(row[is_improved]) - best[is_improved]).clamp_min(0).sum(1)
        gains[selected[-1]] = -torch.inf
        best = best.maximum(row)
    return selected
