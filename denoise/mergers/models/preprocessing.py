"""Modules that convert raw strain to a model's input. They are stored with the model, ASD included."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from denoise.errors import DenoiseError
from denoise.mergers.constants import G2NET_RATE_HZ, G2NET_SAMPLES, WINDOW_SECONDS
from denoise.mergers.dsp.cwt import MorletGroup, build_morlet_bank, compute_cwt_magnitude
from denoise.mergers.dsp.whitening import (
    WHITENED_BIN_COUNT,
    WHITENING_BAND_HZ,
    convert_to_series,
    whiten_samples,
)
from denoise.registry import Spec, register


@register("whitener")
class Whitener(nn.Module):
    """Strain (batch, detectors, 4096) to whitened series (batch, detectors, 2048) at 1024 Hz."""

    asd: Tensor
    spec: Spec

    def __init__(self, detectors: Sequence[str]) -> None:
        super().__init__()
        self.detectors = list(detectors)
        self.register_buffer("asd", torch.ones(len(detectors), G2NET_SAMPLES // 2 + 1))

    def keep_first_detectors(self, count: int) -> None:
        """Remove all but the first `count` detectors and their ASDs."""
        self.detectors, self.asd = self.detectors[:count], self.asd[:count]
        self.spec = self.spec | {"detectors": self.detectors}

    def compute_spectrum(self, strain: Tensor) -> Tensor:
        """Return the whitened spectra (..., detectors, 1025) of `strain` (..., detectors, 4096)."""
        return whiten_samples(strain, self.asd, G2NET_RATE_HZ, WHITENED_BIN_COUNT)

    def whiten(self, strain: Tensor) -> Tensor:
        """Return the whitened series (..., detectors, 2048) of `strain` (..., detectors, 4096)."""
        return convert_to_series(self.compute_spectrum(strain))

    def forward(self, strain: Tensor) -> Tensor:
        return self.whiten(strain)


@register("chirp_imager")
class ChirpImager(Whitener):
    """Strain (batch, detectors, 4096) to whitened CWT magnitudes (batch, detectors, rows, columns).

    Rows rise geometrically from 20 to 500 Hz. Noise has a mean square of 1.

    Args:
        seconds: How much of the end of the sample the image covers.
        omega: The Morlet wavelet's centre frequency over its bandwidth.
    """

    def __init__(
        self, detectors: Sequence[str], rows: int, columns: int, seconds: float, omega: float
    ) -> None:
        super().__init__(detectors)
        if not 0 < seconds <= WINDOW_SECONDS or not (columns * WINDOW_SECONDS / seconds).is_integer():
            raise DenoiseError(f"{columns} columns over {seconds} s must divide the 2 s sample evenly.")
        self.columns, self.seconds = columns, seconds
        self.all_columns = round(columns * WINDOW_SECONDS / seconds)
        self.frequencies = WHITENING_BAND_HZ[0] * (
            WHITENING_BAND_HZ[1] / WHITENING_BAND_HZ[0]
        ) ** torch.linspace(0, 1, rows)
        self.bank = build_morlet_bank(
            self.frequencies, omega, WINDOW_SECONDS, WHITENED_BIN_COUNT, self.all_columns
        )

    def forward(self, strain: Tensor) -> Tensor:
        return self.compute_image(self.compute_spectrum(strain))

    def compute_image(self, spectrum: Tensor) -> Tensor:
        """Return the CWT magnitudes (..., rows, columns) of a 2 s `spectrum` (..., 1025)."""
        if self.bank[0].weights.device != spectrum.device:
            self.bank = [MorletGroup(first, weights.to(spectrum.device)) for first, weights in self.bank]
        return compute_cwt_magnitude(spectrum, self.bank, self.all_columns)[..., -self.columns :]


def stack_three_channels(images: Tensor) -> Tensor:
    """Convert images (batch, 2, rows, columns) to the paper's channels H, L and 2·H·L / max(H + L)."""
    first, second = images.unbind(1)
    peak = (first + second).amax((-2, -1), keepdim=True).clamp_min(torch.finfo(images.dtype).tiny)
    return torch.stack([first, second, 2 * first * second / peak], 1)
