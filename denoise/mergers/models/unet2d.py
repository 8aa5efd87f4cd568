"""The chirp paper's filters: the U-Net of its Appendix B, and the difference of two."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from denoise.registry import Spec, build, register
from denoise.training.denoiser import Denoiser


@register("unet2d")
class UNet2D(Denoiser):
    """Filters images (batch, 1, rows, columns) of any size.

    Args:
        width: Filters at the first level. Each further level has twice as many.
    """

    def __init__(self, width: int = 32, levels: int = 6, **training: Any) -> None:
        super().__init__(_UNet(width, levels), **training)

    @property
    def is_graph_safe(self) -> bool:
        return type(self) is UNet2D


@register("difference_filter")
class DifferenceFilter(Denoiser):
    """Noise2Noise on magnitudes, whose noise has no zero mean.

    One network learns from positives and one from negatives, and the filter is their difference.

    Args:
        network: The spec of each of the two; `None` for the paper's U-Net.
    """

    def __init__(self, network: Spec | None = None, **training: Any) -> None:
        network = network or {"kind": "unet2d"}
        super().__init__(network, **training)
        self.on_negatives = build(network)

    def forward(self, noisy: Tensor) -> Tensor:
        return self.network(noisy).float() - self.on_negatives(noisy).float()

    @property
    def is_graph_safe(self) -> bool:
        return type(self) is DifferenceFilter and type(self.network) is UNet2D

    def predict_with_target(self, batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        noisy, positive = batch["input"], batch["label"].bool()
        if not noisy.is_cpu and self.is_graph_safe:  # counting a class would make the host wait for the GPU
            estimate = torch.where(
                positive[:, None, None, None], self.network(noisy), self.on_negatives(noisy)
            )
            return estimate.float(), batch["target"]
        estimate = torch.empty_like(noisy)
        for network, mask in (self.network, positive), (self.on_negatives, ~positive):
            # Even a batch of one class must pass through both networks, or DDP would wait for a gradient.
            output = network(noisy[mask] if mask.any() else noisy[:1])
            estimate[mask] = output[: int(mask.sum())].float()
        return estimate, batch["target"]


class _UNet(nn.Module):
    fast_in_bfloat16 = True

    def __init__(self, width: int, levels: int) -> None:
        super().__init__()
        widths = [width * 2**level for level in range(levels)]
        self.encoders = nn.ModuleList(_build_convolution_block(a, b) for a, b in pairwise([1, *widths]))
        self.downs = nn.ModuleList(nn.Conv2d(n, n, 3, stride=2, padding=1) for n in widths[:-1])
        self.ups = nn.ModuleList(
            nn.ConvTranspose2d(2 * n, n, 3, stride=2, padding=1, output_padding=1) for n in widths[:-1]
        )
        self.decoders = nn.ModuleList(_build_convolution_block(2 * n, n) for n in widths[:-1])
        self.output = nn.Conv2d(width, 1, 1)
        # With no normalisation layers, torch's default initialisation would make the deep activations vanish.
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) and layer is not self.output:
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
                nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        rows, columns = images.shape[-2:]
        multiple = 2 ** len(self.downs)
        # Whitened noise has a magnitude near 1, so this centers the input, and the padding equals the noise
        # level.
        features = self.encoders[0](functional.pad(images - 1, (0, -columns % multiple, 0, -rows % multiple)))
        skips = []
        for down, encoder in zip(self.downs, self.encoders[1:], strict=True):
            skips.append(features)
            features = encoder(down(features).relu_())
        for up, decoder in zip(self.ups[::-1], self.decoders[::-1], strict=True):
            features = decoder(torch.cat([up(features), skips.pop()], 1))
        return self.output(features)[..., :rows, :columns]


def _build_convolution_block(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1),
        nn.ReLU(inplace=True),
        nn.Conv2d(outputs, outputs, 3, padding=1),
        nn.ReLU(inplace=True),
    )
