"""The pretrained network of `clean`, which shrinks constant-Q coefficients given the noise PSD.

Its inputs are in units of the noise's standard deviation, and all octaves use the same weights. It is
therefore independent of the unit, the sample rate and the shape of the PSD.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from denoise.registry import register
from denoise.series.models.muon import Muon
from denoise.series.models.octaves import OctaveBank, get_level_sizes
from denoise.training.metrics import SampleStatistic
from denoise.training.model import Model

BANKS = ((24, 1, 1.0), (4, 2, 1.0), (1, 4, 0.8))
"""The bands, steps and overlap of each `OctaveBank`, in order: for tones, wave packets and impulses."""
DILATIONS = ((1, 2, 4, 8), (1, 3), (1, 2, 1, 1))
"""The dilations of the blocks that precede each bank's gains."""
NEGLIGIBLE_ERROR = 1e-3
"""The fraction of the noise power at which the loss saturates."""
TINY = 1e-20


class ShrinkerOutput(NamedTuple):
    estimate: Tensor
    """(batch, length)."""
    error: Tensor
    """(batch, nodes): the predicted squared error of the widest bands, relative to their noise variance."""
    deviation: Tensor
    """(batch, nodes): the standard deviation of the noise in those bands."""

    def compute_mse(self) -> Tensor:
        """Return the predicted MSE, (batch,). A node holds the power of eight real values."""
        return 8 * (self.error * self.deviation**2).sum(1) / self.estimate.shape[1]


class OctaveTree:
    """The filter banks for one series length, and the positional features of each node."""

    def __init__(self, length: int, device: torch.device) -> None:
        self.banks = [OctaveBank(length, *bank, device) for bank in BANKS]
        self.sizes = sizes = np.array(get_level_sizes(length))
        level = np.repeat(np.arange(sizes.size), sizes)
        offset = np.arange(level.size) - (sizes.cumsum() - sizes)[level]
        size, depth = sizes[level], sizes.size - 1 - level
        position = [
            size**0,
            np.log(size) / 4,
            2 / size,
            0.5**depth,
            1 / (1 + offset),
            1 / (size - offset),
            level == 0,
        ]
        self.position = torch.tensor(np.transpose(position), device=device).float()
        self.members = torch.tensor(np.eye(sizes.size)[level], device=device).float()
        self.level = torch.tensor(level, device=device)
        self.averaging = (self.members / self.members.sum(0)).T


@lru_cache(maxsize=16)
def get_tree(length: int, device: torch.device) -> OctaveTree:
    return OctaveTree(length, device)


@register("shrinker")
class Shrinker(Model):
    """A cascade of filter banks. Each applies one gain to the current estimate and one to its residual."""

    monitor = "gain_db"
    higher_is_better = True
    fast_in_bfloat16 = True

    def __init__(self, width: int = 128, lr: float = 0.006) -> None:
        super().__init__(lr=lr, keep="last")
        self.optimizer_factory, self.scheduler_factory = Muon, None
        counts = [bands * steps for bands, steps, _ in BANKS]
        self.local = _create_linear(counts[0] + 3 * sum(counts[1:]) + 7, width)
        self.steady = _create_linear(3 * sum(bands for bands, _, _ in BANKS) + 3, width)
        self.progress = nn.ModuleList(_create_linear(6 * count, width) for count in counts[1:])
        self.stages = nn.ModuleList(
            nn.ModuleList(_Block(width, dilation) for dilation in dilations) for dilations in DILATIONS
        )
        self.gains = nn.ModuleList(_create_linear(width, 2 * count, zero=True) for count in counts)
        self.correction, self.error = (
            _create_linear(width, 3 * counts[-1], zero=True),
            _create_linear(width, 1, zero=True),
        )

    def forward(self, noisy: Tensor, density: Tensor, psd_uncertainty: Tensor) -> ShrinkerOutput:
        """Estimate the signal.

        Args:
            noisy: (batch, length), zero-mean and periodic. The length comes from `next_tree_length`.
            density: The noise PSD, (batch, length // 2 + 1). That of white noise equals its variance.
            psd_uncertainty: (batch,): the uncertainty of the natural logarithm of `density`, from 0 to 1.
        """
        tree = get_tree(noisy.shape[1], noisy.device)
        variances = [bank.compute_variances(density) for bank in tree.banks]
        deviations = [(variance + TINY).sqrt()[:, tree.level, :, None] for variance in variances]
        coefficients = [bank.analyze(noisy) / unit for bank, unit in zip(tree.banks, deviations, strict=True)]
        state = self._embed(tree, coefficients, variances, psd_uncertainty)
        estimate = torch.zeros_like(noisy)
        for stage, (bank, unit, noisy_band) in enumerate(
            zip(tree.banks, deviations, coefficients, strict=True)
        ):
            current = bank.analyze(estimate) / unit if stage else torch.zeros_like(noisy_band)
            residual = noisy_band - current
            if stage:
                state = state + self.progress[stage - 1](
                    torch.cat([_extract_features(current), _extract_features(residual)], 2)
                )
            for block in self.stages[stage].children():
                state = block(state, tree)
            normalized = _normalize(state)
            keep, add = self.gains[stage](normalized).float().view(*noisy_band.shape, 2).unbind(-1)
            # The logits increase with power, so coefficients far above the noise pass for any weights.
            shrunk = current * torch.sigmoid(keep + 2 + _compute_power(current).log1p())
            shrunk = shrunk + residual * torch.sigmoid(add - 3 + _compute_power(residual).log1p())
            if bank is tree.banks[-1]:
                real, imaginary, gate = (
                    self.correction(normalized).float().view(*noisy_band.shape, 3).unbind(-1)
                )
                shrunk = shrunk + torch.complex(real, imaginary) * torch.sigmoid(gate - 1)
            estimate = bank.synthesize(shrunk * unit)
        error = (self.error(normalized).float()[..., 0] - 2).clamp(-12, 6).exp()
        return ShrinkerOutput(estimate, error, deviations[-1][..., 0, 0])

    def _embed(
        self, tree: OctaveTree, coefficients: list[Tensor], variances: list[Tensor], psd_uncertainty: Tensor
    ) -> Tensor:
        batch = len(psd_uncertainty)
        local = [
            _compress_power(_compute_power(coefficients[0])).flatten(2),
            *map(_extract_features, coefficients[1:]),
        ]
        with torch.autocast(psd_uncertainty.device.type, enabled=False):
            powers = [_compute_power(noisy_band) for noisy_band in coefficients]
            mean = tree.averaging @ torch.cat([power.mean(3) for power in powers], 2)
            typical = tree.averaging @ torch.cat([_compress_power(power).mean(3) for power in powers], 2)
        widest = variances[-1] + TINY
        spectral_shape = torch.cat([torch.where(part > 0, part / widest, 1) for part in variances], 2).log()
        slopes = functional.pad(widest.log().diff(dim=1), (0, 0, 1, 1))
        shape = torch.cat([spectral_shape, slopes[:, 1:], slopes[:, :-1]], 2).clamp(-12, 12) / 4
        uncertainties = 3 * psd_uncertainty[:, None, None].expand(batch, len(tree.sizes), 1)
        steady = self.steady(torch.cat([_compress_power(mean), 2 * typical, shape, uncertainties], 2))
        return self.local(torch.cat([*local, tree.position.expand(batch, -1, -1)], 2)) + tree.members @ steady

    def loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        """Return the log MSE, plain and whitened, plus the deviance of the predicted error."""
        result = self(batch["noisy"], batch["density"], batch["psd_uncertainty"])
        error = result.estimate - batch["truth"]
        widest = get_tree(error.shape[1], error.device).banks[-1]
        whitened = _compute_power(widest.analyze(error)).mean((2, 3)) / result.deviation**2
        plain = error.square().mean(1) / batch["density"].mean(1)
        fit = (plain + NEGLIGIBLE_ERROR).log() + 0.5 * (whitened.mean(1) + NEGLIGIBLE_ERROR).log()
        deviance = (whitened.detach() + NEGLIGIBLE_ERROR / 10) / result.error + result.error.log()
        # Low octaves have few nodes but often most of the error.
        weights = torch.arange(2, 2 + deviance.shape[1], device=error.device) ** -0.5
        return fit.mean() + 0.05 * (deviance.clamp(max=200) * weights).sum(1).mean() / weights.sum()

    def predict(self, batch: Mapping[str, Tensor]) -> Tensor:
        return self(batch["noisy"], batch["density"], batch["psd_uncertainty"]).estimate

    def predict_with_target(self, batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Return the error after and before denoising."""
        return self.predict(batch) - batch["truth"], batch["noisy"] - batch["truth"]

    def create_metrics(self) -> dict[str, Any]:
        return {"gain_db": SampleStatistic(_compute_gain_db, torch.median)}


def _compute_gain_db(error_after: Tensor, error_before: Tensor) -> Tensor:
    return 10 * (error_before.square().mean(1) / error_after.square().mean(1)).log10()


class _Block(nn.Module):
    """Mixes each node with its neighbors in time, its parent, its children and the octave means."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.along = nn.Conv2d(
            width, width, (1, 3), padding=(0, dilation), dilation=(1, dilation), bias=False
        )
        self.from_parent, self.from_children = (
            _create_linear(width, 2 * width),
            _create_linear(2 * width, width),
        )
        self.from_octaves, self.out = (
            _create_linear(3 * width, width),
            _create_linear(width, width, zero=True),
        )

    def forward(self, state: Tensor, tree: OctaveTree) -> Tensor:
        x = _normalize(state)
        batch, nodes, width = x.shape
        means = functional.pad(tree.averaging @ x, (0, 0, 1, 1))
        octaves = self.from_octaves(torch.cat([means[:, :-2], means[:, 1:-1], means[:, 2:]], 2))
        # An image of height 1, because channels-last 2-D convolutions are the fastest.
        mixed = self.along(x[:, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1)[:, 0] + tree.members @ octaves
        mixed = mixed + self.from_parent(x[:, : nodes // 2]).view(batch, nodes, width)
        mixed[:, : nodes // 2] += self.from_children(x.view(batch, nodes // 2, 2 * width))
        return state + self.out(functional.silu(mixed))


def _create_linear(inputs: int, outputs: int, zero: bool = False) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    if zero:
        nn.init.zeros_(layer.weight)
    return layer


def _normalize(state: Tensor) -> Tensor:
    with torch.autocast(state.device.type, enabled=False):
        return functional.layer_norm(state, state.shape[-1:])


def _compute_power(coefficients: Tensor) -> Tensor:
    return coefficients.real**2 + coefficients.imag**2


def _compress_power(power: Tensor) -> Tensor:
    return (power.clamp(max=1e8) + 0.3).log() / 2


def _extract_features(coefficients: Tensor) -> Tensor:
    """Return (batch, nodes, 3 * coefficients): the log power, and the compressed real and imaginary parts."""
    power = _compute_power(coefficients)
    size = (power + 1e-4).sqrt()
    compression = size.clamp(max=1e4).asinh() / size
    return torch.stack(
        [_compress_power(power), coefficients.real * compression, coefficients.imag * compression], -1
    ).flatten(2)
