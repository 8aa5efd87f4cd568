"""A 1-D residual network on whitened strain: the baseline, and an example of a custom network."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from denoise.registry import register


@register("resnet1d")
class ResNet1D(nn.Module):
    """Whitened series (batch, detectors, samples) to log-odds (batch, 1).

    Args:
        widths: Channels of each level. Each level halves the length.
        blocks: Residual blocks a level.
    """

    fast_in_bfloat16 = True

    def __init__(self, detectors: int, widths: Sequence[int], blocks: int = 2, taps: int = 7) -> None:
        super().__init__()
        stem = nn.Conv1d(detectors, widths[0], 9 * taps, 2, 9 * taps // 2, bias=False)
        layers: list[nn.Module] = [stem, nn.BatchNorm1d(widths[0]), nn.ReLU()]
        for inputs, outputs in pairwise([widths[0], *widths]):
            layers += [
                _Block(inputs, outputs, taps, 2),
                *(_Block(outputs, outputs, taps, 1) for _ in range(blocks - 1)),
            ]
        self.body, self.head = nn.Sequential(*layers), nn.Linear(2 * widths[-1], 1)

    def forward(self, series: Tensor) -> Tensor:
        # Compressed, so that a loud glitch does not swamp the batch's statistics.
        features = self.body(4 * (series / 4).asinh()).float()
        with torch.autocast(series.device.type, enabled=False):  # bfloat16 scores would tie
            return self.head(torch.cat([features.mean(-1), features.amax(-1)], 1))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, taps: int, stride: int) -> None:
        super().__init__()
        self.change = nn.Sequential(
            nn.Conv1d(inputs, outputs, taps, stride, taps // 2, bias=False),
            nn.BatchNorm1d(outputs),
            nn.ReLU(),
            nn.Conv1d(outputs, outputs, taps, padding="same", bias=False),
            nn.BatchNorm1d(outputs),
        )
        self.shortcut = nn.Identity() if stride == 1 else nn.Conv1d(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return (self.shortcut(x) + self.change(x)).relu()
