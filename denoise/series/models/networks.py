"""The accelerometer paper's two networks, and the preprocessing that applies them to a whole series."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from denoise.registry import register
from denoise.series.dsp.windows import apply_in_windows, apply_to_odd_and_even
from denoise.training.denoiser import Denoiser


@register("unet1d")
class UNet1D(Denoiser):
    """A U-Net on (batch, 1, samples) of any length, with stride-2 convolutions instead of pooling.

    Args:
        width: The number of channels at each level.
        levels: The number of downsampling steps.
        taps: The encoder's kernel size.
        dropout: The dropout probability in the encoder.
        **training: The arguments of `Denoiser`.
    """

    def __init__(
        self, width: int = 16, levels: int = 6, taps: int = 9, dropout: float = 0.02, **training: Any
    ) -> None:
        super().__init__(_Hourglass(width, levels, taps, dropout, skips=True), **training)

    @property
    def is_graph_safe(self) -> bool:
        return type(self) is UNet1D


@register("cae1d")
class CAE1D(Denoiser):
    """A convolutional autoencoder on (batch, 1, `window`), followed by a fully connected reconstructor.

    `hidden` is the width of the reconstructor. The other arguments are those of `UNet1D`.
    """

    def __init__(
        self,
        window: int = 1500,
        width: int = 16,
        levels: int = 3,
        taps: int = 9,
        hidden: int = 256,
        dropout: float = 0.02,
        **training: Any,
    ) -> None:
        reconstructor = nn.Linear(window, hidden), nn.LeakyReLU(0.1), nn.Linear(hidden, window)
        super().__init__(
            nn.Sequential(_Hourglass(width, levels, taps, dropout, skips=False), *reconstructor), **training
        )


class _Hourglass(nn.Module):
    """An encoder and a decoder of transposed convolutions; with `skips`, equal levels are concatenated."""

    def __init__(self, width: int, levels: int, taps: int, dropout: float, skips: bool) -> None:
        super().__init__()
        self.skips = skips
        self.encoder = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(inputs, outputs, taps, 2, taps // 2), nn.LeakyReLU(0.1), nn.Dropout(dropout)
            )
            for inputs, outputs in pairwise([1] + [width] * levels)
        )
        self.decoder = nn.ModuleList(
            nn.Sequential(
                nn.ConvTranspose1d(width * (1 + (skips and level > 0)), width, 4, 2, 1), nn.LeakyReLU(0.1)
            )
            for level in range(levels)
        )
        self.head = nn.Conv1d(width + skips, 1, taps, padding="same")

    def forward(self, x: Tensor) -> Tensor:
        skip_inputs = []
        for layer in self.encoder:
            skip_inputs.append(x)
            x = layer(x)
        for layer, skip in zip(self.decoder, reversed(skip_inputs), strict=True):
            x = layer(x)[..., : skip.shape[-1]]
            if self.skips:
                x = torch.cat([x, skip.to(x.dtype)], dim=1)
        return self.head(x)


@register("series_windows")
class SeriesWindows(nn.Module):
    """The preprocessing that is stored with a series model.

    Args:
        window: The model's input length in samples.
        scale: The model's unit, in the unit of the series.
        rate: The sample rate in Hz, if known.
        halves: Whether the model was trained at half rate, on odd and even samples.
        centre_windows: Whether to subtract each window's own mean, instead of only the segment's.
        full_scale: The full scale of the training data, if it was an audio file.
    """

    def __init__(
        self,
        window: int,
        scale: float,
        rate: float | None,
        halves: bool,
        centre_windows: bool,
        full_scale: float | None = None,
    ) -> None:
        super().__init__()
        self.window, self.scale, self.rate, self.full_scale = window, scale, rate, full_scale
        self.halves, self.centre_windows = halves, centre_windows

    @property
    def span(self) -> int:
        """The number of samples of the series that one window covers."""
        return self.window * (1 + self.halves)

    def compute_offsets(self, windows: np.ndarray) -> np.ndarray | float:
        """Return the offset to subtract from (count, window) `windows`."""
        return windows.mean(axis=1, keepdims=True) if self.centre_windows else 0.0

    def convert_to_input(self, windows: np.ndarray) -> Tensor:
        """Convert centered (count, window) `windows` to the model's (count, 1, window) float32 input."""
        return torch.from_numpy(windows / self.scale).float()[:, None]

    @torch.no_grad()
    def denoise(self, model: Denoiser, values: np.ndarray, start: int = 0) -> np.ndarray:
        """Return the output of `model`, in evaluation mode, for a (samples,) segment of any length.

        `start` is the index of the first sample, if `values` is a chunk of a longer segment.
        """

        def transform(windows: np.ndarray) -> np.ndarray:
            offsets = self.compute_offsets(windows)
            result = model(self.convert_to_input(windows - offsets).to(model.device))
            return offsets + self.scale * result[:, 0].double().cpu().numpy()

        def denoise_windows(series: np.ndarray, first: int) -> np.ndarray:
            return apply_in_windows(transform, series, self.window, first)

        mean = values.mean()
        return mean + (
            apply_to_odd_and_even(denoise_windows, values - mean, start)
            if self.halves
            else denoise_windows(values - mean, start)
        )
