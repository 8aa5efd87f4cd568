"""Magnitude of the continuous wavelet transform (CWT) with Morlet wavelets, decimated to its bandwidth."""

import math
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

SUPPORT_SIGMAS = 3.0
"""Minimum support of a wavelet's spectrum on each side of its center, in standard deviations."""


class MorletGroup(NamedTuple):
    """Wavelets that share a range of bins and an inverse FFT length."""

    first_bin: int
    weights: Tensor
    """Complex (folds, rows, points), for `folds * points` bins from `first_bin`."""


def build_morlet_bank(
    frequencies: Tensor, omega: float, duration: float, bins: int, columns: int
) -> list[MorletGroup]:
    """Build Morlet wavelets, normalized so that white noise of unit power has a mean square of 1.

    Args:
        frequencies: Ascending center frequencies in Hz, one for each image row.
        omega: Center frequency over spectral standard deviation: the wavelet is exp(iωt − t²/2).
        duration: Length of the series in seconds.
        bins: Length of the one-sided spectra that will be transformed.
        columns: Number of time bins in the image.

    Returns:
        The wavelets, grouped by inverse FFT length, for `compute_cwt_magnitude`.
    """

    def compute_fft_length(center: float) -> int:
        # Samples are at most two temporal standard deviations apart, so that no burst falls between them.
        return columns * 2 ** max(0, math.ceil(math.log2(math.pi * center / omega / columns)))

    groups = []
    for size, members in groupby((frequencies.double() * duration).tolist(), compute_fft_length):
        centers = torch.tensor(list(members), dtype=torch.float64)[:, None]
        first_bin = max(0, math.floor(centers[0] * (1 - SUPPORT_SIGMAS / omega)))
        folds = math.ceil((min(bins, centers[-1].item() * (1 + SUPPORT_SIGMAS / omega)) - first_bin) / size)
        bin_indices = torch.arange(first_bin, first_bin + folds * size)
        shape = (
            torch.exp(-0.5 * (omega * (bin_indices / centers - 1)) ** 2)
            / (centers / omega * math.pi**0.5).sqrt()
        )
        half_sample_shift = torch.exp(1j * math.pi * bin_indices.double() / size)
        weights = (shape * half_sample_shift).to(torch.complex64).unflatten(1, (folds, size))
        groups.append(MorletGroup(first_bin, weights.transpose(0, 1).contiguous()))
    return groups


def compute_cwt_magnitude(spectrum: Tensor, bank: list[MorletGroup], columns: int) -> Tensor:
    """Compute the root-mean-square CWT magnitude in each time bin.

    Folding a spectrum onto `points` bins before the inverse FFT gives exactly every n-th output sample.

    Args:
        spectrum: One-sided complex spectra, shape (..., bins).
        bank: The result of `build_morlet_bank`.
        columns: Number of time bins, as given to `build_morlet_bank`.

    Returns:
        Magnitudes of shape (..., rows, columns).
    """
    required_bins = max(group.first_bin + group.weights[:, 0].numel() for group in bank)
    spectrum = functional.pad(spectrum, (0, max(0, required_bins - spectrum.shape[-1])))
    powers = []
    for first_bin, weights in bank:
        folds, _, points = weights.shape
        spectrum_folds = spectrum[..., None, first_bin : first_bin + folds * points].split(points, -1)
        folded = spectrum_folds[0] * weights[0]
        for fold, weight in zip(spectrum_folds[1:], weights[1:], strict=True):
            folded.addcmul_(fold, weight)
        squares = torch.view_as_real(torch.fft.ifft(folded, norm="forward")).square_().flatten(-2)
        while squares.shape[-1] > columns:  # several times faster than a sum over a short axis
            squares = squares[..., ::2] + squares[..., 1::2]
        powers.append(squares.mul_(columns / points))
    return torch.cat(powers, -2).sqrt_()
