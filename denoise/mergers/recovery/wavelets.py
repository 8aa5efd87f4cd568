"""Wavelets with a log-normal spectrum. A wide one models a blip or a tomte, and a narrow one a sine-Gaussian.

The shape is that of Bondarescu et al. 2023 (arXiv:2309.06594). It has no frequency evolution, so a chirp
needs many.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from denoise.mergers.dsp.matched_filter import compute_snr_series
from denoise.mergers.dsp.time_shift import compute_delay_phasors
from denoise.mergers.recovery.segment import BAND_HZ, get_band_frequencies

GRID_WIDTHS = np.geomspace(0.9, 0.014, 8)
"""Widths of the wavelets in the search grid. Adjacent ones overlap by 0.92."""
MAX_WIDTH, MAX_DURATION_SECONDS = 1.5, 0.4
"""Upper bounds on `Wavelet.width` and `Wavelet.duration`."""
GRID_SPACING_WIDTHS, SUPPORT_WIDTHS = 0.9, 2.6
"""In units of the width: the spacing of the grid's frequencies, and the support on each side of a center."""


class Wavelet(NamedTuple):
    """A wavelet at `time` seconds from the start of the segment, with its peak at `frequency` Hz."""

    time: float
    frequency: float
    width: float
    """The standard deviation of its amplitude spectrum in ln(frequency)."""

    @property
    def duration(self) -> float:
        """Approximate standard deviation of the envelope in seconds."""
        return 1 / (2 * np.pi * self.frequency * min(self.width, 0.5))

    def compute_spectrum(self, frequencies: np.ndarray) -> np.ndarray:
        """Evaluate the complex spectrum, with a peak magnitude of 1, at `frequencies` in Hz."""
        distance = np.log(frequencies / self.frequency, dtype=np.float32) / np.float32(self.width)
        return np.exp(-np.minimum(distance**2, 80) / 2) * compute_delay_phasors(frequencies, self.time)


class _TileGroup(NamedTuple):
    """Grid wavelets that share one FFT length."""

    shapes: np.ndarray
    """Frequency and width, (rows, 2)."""
    bins: np.ndarray
    windows: np.ndarray


@cache
def _build_tiling(seconds: int) -> list[_TileGroup]:
    frequencies = get_band_frequencies(seconds)
    by_size: dict[int, list[tuple[Wavelet, int, int]]] = {}
    for width in GRID_WIDTHS:
        for center in np.exp(
            np.arange(np.log(BAND_HZ[0] + 1), np.log(BAND_HZ[1]), GRID_SPACING_WIDTHS * width)
        ):
            wavelet = Wavelet(0, center, width)
            if wavelet.duration <= MAX_DURATION_SECONDS:
                first, end = np.searchsorted(
                    frequencies, center * np.exp(SUPPORT_WIDTHS * width * np.array([-1, 1]))
                )
                by_size.setdefault(1 << int(np.ceil(np.log2(1.3 * (end - first)))), []).append(
                    (wavelet, first, end)
                )
    tiling = []
    for size, rows in by_size.items():
        bins, windows = np.zeros((len(rows), size), int), np.zeros((len(rows), size), np.float32)
        for row, (wavelet, first, end) in enumerate(rows):
            window = wavelet.compute_spectrum(frequencies[first:end]).real
            bins[row, : end - first] = np.arange(first, end)
            windows[row, : end - first] = window / np.linalg.norm(window)
        tiling.append(_TileGroup(np.array([wavelet[1:] for wavelet, _, _ in rows]), bins, windows))
    return tiling


def find_loudest(spectrum: np.ndarray, seconds: int, min_snr: float) -> list[tuple[float, Wavelet]]:
    """Search a segment's whitened `spectrum` with the grid.

    Returns:
        The peak SNR and the wavelet of each grid shape that reaches `min_snr`, loudest first.
    """
    peaks, spectrum = [], spectrum.astype(np.complex64)
    for rows in _build_tiling(seconds):
        snr = np.abs(compute_snr_series(spectrum[rows.bins], rows.windows))
        for row in np.flatnonzero(snr.max(1) >= min_snr):
            peak = snr[row].argmax()
            peaks.append((float(snr[row, peak]), Wavelet(peak / snr.shape[1] * seconds, *rows.shapes[row])))
    return sorted(peaks, reverse=True)


def refine_wavelet(
    wavelet: Wavelet, target: np.ndarray, frequencies: np.ndarray, line_gain: np.ndarray
) -> Wavelet:
    """Maximize the match of `wavelet` times `line_gain` with the spectrum `target`, by Gauss-Newton steps."""
    support_ratio = np.exp(5 * wavelet.width)
    support = slice(
        *np.searchsorted(frequencies, [wavelet.frequency / support_ratio, wavelet.frequency * support_ratio])
    )
    target, frequencies, line_gain = target[support], frequencies[support], line_gain[support]
    best, best_snr = wavelet, 0.0
    for _ in range(4):
        shape = wavelet.compute_spectrum(frequencies) * line_gain
        weight, matched = np.abs(shape) ** 2, shape.conj() * target
        overlap = matched.sum()
        snr = abs(overlap) / np.sqrt(weight.sum())
        if snr <= best_snr:
            break
        best, improvement, best_snr = wavelet, snr**2 - best_snr**2, snr
        if improvement < 0.1:
            break
        # The time affects only the phase, and the frequency and width only the amplitude, so they are fitted
        # separately.
        ratio = matched * weight.sum() / overlap
        distance = np.log(frequencies / wavelet.frequency) / wavelet.width
        _, phase_slope = _fit_weighted(ratio.imag, weight, frequencies * wavelet.duration)
        _, frequency_step, log_width_step = _fit_weighted(ratio.real, weight, distance, distance**2)
        frequency = np.clip(wavelet.frequency * np.exp(wavelet.width * frequency_step.clip(-1, 1)), *BAND_HZ)
        width = wavelet.width * np.exp(log_width_step.clip(-0.5, 0.5))
        wavelet = Wavelet(
            wavelet.time - wavelet.duration * np.clip(phase_slope / (2 * np.pi), -1, 1),
            frequency,
            np.clip(
                width, max(1 / (2 * np.pi * frequency * MAX_DURATION_SECONDS), GRID_WIDTHS[-1] / 3), MAX_WIDTH
            ),
        )
    return best


def _fit_weighted(weighted: np.ndarray, weight: np.ndarray, *terms: np.ndarray) -> np.ndarray:
    """Return least-squares coefficients of a constant and `terms`. `weighted` is the data times `weight`."""
    design = np.stack([np.ones(len(weight)), *terms])
    return np.linalg.lstsq((design * weight) @ design.T, design @ weighted)[0]
