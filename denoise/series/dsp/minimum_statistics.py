"""Estimation of the stationary power in each band, from the time-frequency cells without signal.

This is minimum statistics without its bias. Spectrogram cells are selected by the power of their neighbors,
never by their own, so in Gaussian noise any selection has the correct mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage, signal

from denoise.series.dsp.dct import compute_dct, get_dct_frequencies, invert_dct
from denoise.series.dsp.spectra import AGREEMENT_SIGMAS, TINY, NoiseSpectrum, average_periodograms

WHITE = NoiseSpectrum([0.25], [1.0])
FRAME_LENGTHS = (32, 64, 128, 256, 1024, 4096)
CELL_FRACTIONS = (0.06, 0.125, 0.25, 0.5, 0.8)
"""The fractions of a band's cells to average, in order of increasing neighborhood power."""
MIN_CELLS = 20
MIN_BAND_BINS = 5
"""The minimum width of a band, in bins of the whole series' periodogram."""
VARIANCE_INFLATION = 2.0
"""The variance of a mean of cells relative to independent ones, from the overlap of frames and bins."""
NEIGHBOR_KERNEL = np.array([[0, 0, 1, 1, 1, 0, 0], [0, 1, 1, 0, 1, 1, 0], [1, 1, 0, 0, 0, 1, 1]])[
    [0, 1, 2, 1, 0]
]
"""The (frames, bins) neighborhood of a cell, without the cells that correlate strongly with it."""
CLIP_MEDIANS = 6.0
"""Cell powers are clipped at this multiple of the median, which lowers a Gaussian mean by 1/64."""


@dataclass(frozen=True)
class StationaryLevels:
    """Arrays of shape (bands,), lowest frequency first. Frequencies are in cycles per sample."""

    edges: np.ndarray
    """The band edges, (bands + 1,)."""
    frequencies: np.ndarray
    densities: np.ndarray
    errors: np.ndarray
    """The standard errors of the log densities."""
    means: np.ndarray
    """The mean densities of all cells, including signal."""


def estimate_stationary_levels(
    segments: Sequence[np.ndarray], reference: NoiseSpectrum = WHITE
) -> StationaryLevels:
    """Return the levels of (samples,) `segments`. `reference` is the assumed PSD shape within each band."""
    sizes = [values.size for values in segments]
    edges, length = _choose_band_edges(max(sizes), sum(sizes)), fft.next_fast_len(max(sizes), real=True)
    power = average_periodograms(segments, length)
    power /= reference(fft.rfftfreq(length))
    means = np.array([band.mean() for band in np.split(power, np.round(edges * length).astype(int))[1:-1]])
    estimates = [
        [(mean, (count / 1.25) ** -0.5)]
        for mean, count in zip(means, np.diff(edges) * sum(sizes), strict=True)
    ]
    for frame_length in (frame_length for frame_length in FRAME_LENGTHS if 3 * frame_length <= max(sizes)):
        cells = np.concatenate(
            [
                _compute_whitened_spectrogram(values, frame_length, reference)
                for values in segments
                if values.size >= frame_length
            ]
        )
        neighbor_power, count = (
            ndimage.convolve(subset, NEIGHBOR_KERNEL, mode="constant") for subset in (cells, cells**0)
        )
        neighbor_power /= count
        bins = np.round(edges * frame_length).astype(int)
        for band, low, high in zip(estimates, bins, bins[1:], strict=False):
            if 2 <= low < high:  # lower bins contain leakage from the frame's mean
                band += _average_lowest_cells(cells[:, low:high].ravel(), neighbor_power[:, low:high].ravel())
    levels, errors = np.transpose([_select_level(*np.transpose(band)) for band in estimates])
    centers = np.sqrt(edges[1:] * edges[:-1])
    return StationaryLevels(
        edges, centers, levels * reference(centers) + TINY, errors, means * reference(centers) + TINY
    )


def _choose_band_edges(max_length: int, total_length: int) -> np.ndarray:
    """Return uniform bands at high frequencies and half octaves below, merged to `MIN_BAND_BINS`."""
    edges = [0.5]
    for edge in [*np.arange(15, 2, -1) / 32, *2 ** -(np.arange(8, 32) / 2)]:
        if edge * max_length >= 1 and (edges[-1] - edge) * min(total_length, 2 * max_length) >= MIN_BAND_BINS:
            edges.append(edge)
    return np.array(edges[::-1])


def _compute_whitened_spectrogram(
    values: np.ndarray, frame_length: int, reference: NoiseSpectrum
) -> np.ndarray:
    """Return the (frames, bins) power over `reference`, high-passed to prevent leakage."""
    coefficients = compute_dct(values)
    frequency = get_dct_frequencies(coefficients)
    gain = -np.expm1(-((frame_length * frequency) ** 4)) / np.sqrt(reference(frequency))
    frames = sliding_window_view(invert_dct(coefficients * gain, values.size), frame_length)[
        :: frame_length // 2
    ]
    window = signal.windows.hann(frame_length, sym=False)
    return np.abs(fft.rfft(frames * window)) ** 2 / (window @ window)


def _average_lowest_cells(cells: np.ndarray, neighbor_power: np.ndarray) -> list[tuple[float, float]]:
    """Return the clipped mean and its relative error for each of `CELL_FRACTIONS`."""
    ranked = cells[np.argsort(neighbor_power)]
    subsets = [
        ranked[: int(fraction * cells.size)]
        for fraction in CELL_FRACTIONS
        if fraction * cells.size >= MIN_CELLS
    ]
    return [
        (
            np.minimum(subset, CLIP_MEDIANS * np.median(subset)).mean() / (1 - 2**-CLIP_MEDIANS),
            np.sqrt(VARIANCE_INFLATION / subset.size),
        )
        for subset in subsets
    ]


def _select_level(levels: np.ndarray, errors: np.ndarray) -> tuple[float, float]:
    """Return the most precise level that is not significantly above any other, and its error."""
    log_levels = np.log(levels + TINY)
    is_consistent = log_levels - errors <= np.min(log_levels + AGREEMENT_SIGMAS * errors)
    best = np.where(is_consistent, errors, np.inf).argmin()
    return levels[best], errors[best]
