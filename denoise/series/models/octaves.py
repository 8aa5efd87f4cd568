"""Constant-Q filter banks whose coefficients form a binary tree with one level per octave.

Each is a painless nonstationary Gabor frame: a band is selected from the spectrum with smooth edges, and
inverse-transformed at its critical rate. The squared responses sum to one, so synthesis is exact.
"""

import numpy as np
import torch
from torch import Tensor

SAMPLES_PER_NODE = 4


def next_tree_length(min_length: int) -> int:
    """Return the smallest valid length from `min_length` up: two or three times a power of two."""
    return min(roots << int(np.ceil(np.log2(max(min_length, 256) / roots))) for roots in (2, 3))


def get_level_sizes(length: int) -> list[int]:
    """Return the node count of each octave, lowest first. Concatenated, node `i` has the parent `i // 2`."""
    roots = 3 if length % 3 == 0 else 2
    octaves = int(np.log2(length // SAMPLES_PER_NODE // roots))
    return [roots, *(roots << octave for octave in range(octaves))]


class OctaveBank:
    """A filter bank for periodic, zero-mean series of `length` samples.

    Args:
        bands: The number of bands per octave.
        steps: The number of complex coefficients per band and node.
        overlap: The width of a band's edges, as a fraction of the band spacing.
    """

    def __init__(self, length: int, bands: int, steps: int, overlap: float, device: torch.device) -> None:
        self.length, self.bands, self.steps = length, bands, steps
        nodes = np.array(get_level_sizes(length))
        self.sizes = (steps * nodes).tolist()
        # The top band rolls off beyond the Nyquist frequency, because a sharp edge would ring.
        fade = 0.15 * length / bands
        bins = np.arange(1, int(length / 2 + fade) + 1)
        position = np.clip(bands * np.log2(bins / nodes[0]) - 0.5, 0, bands * nodes.size - 1)
        lower = np.minimum(position.astype(int), bands * nodes.size - 2)
        angle = np.pi / 2 * np.clip((position - lower - 0.5) / overlap + 0.5, 0, 1)
        top = np.cos(np.pi / 4 * np.clip((bins - length / 2) / fade + 1, 0, 2))
        filters = np.array([lower, lower + 1])  # each bin lies in two neighbouring bands
        sizes = np.repeat(self.sizes, bands)
        slots = (sizes.cumsum() - sizes)[filters] + bins % sizes[filters]
        self.filters, self.slots = (torch.tensor(index.ravel(), device=device) for index in (filters, slots))
        responses = top * np.array([np.cos(angle), np.sin(angle)])
        self.responses = torch.tensor(np.where(responses > 1e-9, responses, 0), device=device).float()
        self.band_sizes = torch.tensor(sizes, device=device)
        self.mirrored = torch.tensor(np.minimum(bins, length - bins), device=device)

    def analyze(self, values: Tensor) -> Tensor:
        """Return the complex (batch, nodes, bands, steps) coefficients of (batch, length) `values`."""
        spectrum = torch.fft.fft(values, norm="ortho")[:, None, 1 : self.responses.shape[1] + 1]
        windowed = torch.view_as_real(spectrum * self.responses).flatten(1, 2)
        slots = windowed.new_zeros(len(values), self.bands * sum(self.sizes), 2).index_add(
            1, self.slots, windowed
        )
        levels = torch.view_as_complex(slots).split([self.bands * size for size in self.sizes], 1)
        parts = [torch.fft.ifft(level.unflatten(1, (self.bands, -1)), norm="ortho") for level in levels]
        return torch.cat(parts, 2).unflatten(2, (-1, self.steps)).transpose(1, 2)

    def synthesize(self, coefficients: Tensor) -> Tensor:
        """Return the (batch, length) series with these `coefficients`: the inverse of `analyze`."""
        levels = coefficients.transpose(1, 2).flatten(2).split(self.sizes, 2)
        slots = torch.cat([torch.fft.fft(level, norm="ortho").flatten(1) for level in levels], 1)
        windowed = torch.view_as_complex(torch.view_as_real(slots).index_select(1, self.slots))
        spectrum = torch.nn.functional.pad((windowed.unflatten(1, (2, -1)) * self.responses).sum(1), (1, 0))
        return 2 * torch.fft.ifft(spectrum, self.length, norm="ortho").real

    def compute_variances(self, density: Tensor) -> Tensor:
        """Return the (batch, levels, bands) variances in noise with the (batch, rfft bins) PSD `density`."""
        power = (density[:, None, self.mirrored] * self.responses**2).flatten(1)
        total = power.new_zeros(len(power), len(self.band_sizes)).index_add(1, self.filters, power)
        return (total / self.band_sizes).unflatten(1, (-1, self.bands))
