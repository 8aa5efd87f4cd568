"""The self-trained network of `auto`, which corrects a filter's output, given that and its residual."""

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CosineAnnealingLR

from denoise.registry import register
from denoise.series.models.muon import Muon
from denoise.training.denoiser import Denoiser

FEATURE_COUNT = 4


@register("refiner")
class Refiner(Denoiser):
    """Maps (batch, samples, `FEATURE_COUNT`) to (batch, samples), for a multiple of `stride` samples."""

    def __init__(self, width: int = 24, levels: int = 6, lr: float = 0.012) -> None:
        super().__init__(_Network(width, levels), lr=lr, keep="last")
        self.stride = 2**levels
        self.optimizer_factory, self.scheduler_factory = Muon, _create_cosine_schedule


def _create_cosine_schedule(optimizer: Optimizer, total_steps: int) -> CosineAnnealingLR:
    return CosineAnnealingLR(optimizer, total_steps)


class _Network(nn.Module):
    """A residual U-Net without biases, which makes it equivariant to the scale of its input.

    The series is an image of height 1, because channels-last 2-D convolutions are the fastest on CPUs.
    """

    fast_in_bfloat16 = True

    def __init__(self, width: int, levels: int) -> None:
        super().__init__()
        self.stem, self.head = (
            _create_convolution(2 * FEATURE_COUNT, width, 5),
            _create_convolution(width, 2, 3),
        )
        self.encoder, self.decoder = (nn.ModuleList(_Block(width) for _ in range(levels)) for _ in range(2))
        self.down = nn.ModuleList(_create_convolution(width, width, 4, stride=2) for _ in range(levels - 1))
        self.up = nn.ModuleList(_create_convolution(width, 2 * width, 1) for _ in range(levels - 1))
        nn.init.zeros_(self.head.weight)  # training starts from the filter's output
        self.to(memory_format=torch.channels_last)

    def forward(self, features: Tensor) -> Tensor:
        x = self.encoder[0](self.stem(_reshape_to_image(features, 2 * FEATURE_COUNT)))
        skips = []
        for down, block in zip(self.down, self.encoder[1:], strict=True):
            skips.append(x)
            x = block(down(x))
        x = self.decoder[0](x)
        for up, block in zip(self.up, self.decoder[1:], strict=True):
            x = block(_reshape_to_image(up(x).permute(0, 2, 3, 1), x.shape[1]) + skips.pop())
        return self.head(x).permute(0, 2, 3, 1).flatten(1)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _create_convolution(width, width, 3), _create_convolution(width, width, 3)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(self.first(x).relu())


def _create_convolution(inputs: int, outputs: int, taps: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, (1, taps), (1, stride), (0, (taps - stride) // 2), bias=False)


def _reshape_to_image(rows: Tensor, channels: int) -> Tensor:
    """Regroup (batch, ..., any channels) as (batch, `channels`, 1, length), trading time against channels."""
    return rows.reshape(len(rows), 1, -1, channels).permute(0, 3, 1, 2)
