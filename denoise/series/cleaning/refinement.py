"""Self-training of a `Refiner` on one series, and its application.

The current estimate serves as the target. Fresh noise with the estimated PSD is added and filtered, and the
network learns to correct the filters' errors. Its output for the real series is the next round's target.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from denoise.data.base import Batch, Split, SteppedData
from denoise.runtime.devices import use_mixed_precision
from denoise.series.models.refiner import Refiner

WINDOW_SAMPLES, BATCH_SIZE = 512, 32
CHUNK_SAMPLES = 32_768
SHIFTS = (0, 37, 10, 47, 20, 57, 30, 3)
"""The network's output is averaged over these shifts in samples, half of them with the sign flipped."""


@dataclass(frozen=True)
class FilteredSeries:
    """A (samples,) noisy series, a filter's estimate, and the noise's standard deviation."""

    noisy: np.ndarray
    estimate: np.ndarray
    deviation: np.ndarray | float

    def compute_features(self) -> torch.Tensor:
        """Return (samples, 4) features in units of `deviation`: the residual, and three high-passed
        estimates."""
        estimate = self.estimate
        shapes = [np.diff(estimate, prepend=estimate[0])]
        shapes += [estimate - ndimage.uniform_filter1d(estimate, width) for width in (15, 127)]
        # arcsinh keeps a transient of a thousand sigma within the range seen in training.
        columns = [3 * np.arcsinh(shape / (3 * self.deviation)) for shape in shapes]
        return torch.from_numpy(np.stack([(self.noisy - estimate) / self.deviation, *columns], 1)).float()


@torch.no_grad()
def refine_estimate(
    refiner: Refiner, series: FilteredSeries, start: int = 0, view_count: int = len(SHIFTS)
) -> np.ndarray:
    """Return the corrected estimate, (samples,).

    Args:
        start: The index of the first sample within its segment, which aligns the strides of chunks.
        view_count: The number of `SHIFTS` to average over.
    """
    features, size = series.compute_features().to(refiner.device), series.noisy.size
    total = features.new_zeros(size)
    with use_mixed_precision(refiner.device, refiner.fast_in_bfloat16):
        for number, shift in enumerate(SHIFTS[:view_count]):
            before, sign = (start + shift) % refiner.stride, (-1) ** (number + number // 4)
            padded = functional.pad(sign * features, (0, 0, before, -(before + size) % refiner.stride))
            total += sign * _apply_in_chunks(refiner, padded)[before : before + size]
    return series.estimate + series.deviation * total.cpu().numpy() / view_count


def _apply_in_chunks(refiner: Refiner, features: torch.Tensor) -> torch.Tensor:
    """Return the same result as one forward pass, in bounded memory."""
    margin, results = 16 * refiner.stride, []  # exceeds the receptive field
    for first in range(0, len(features), CHUNK_SAMPLES):
        before = min(first, margin)
        results.append(
            refiner(features[None, first - before : first + CHUNK_SAMPLES + margin])[0, before:][
                :CHUNK_SAMPLES
            ]
        )
    return torch.cat(results)


class CorrectionDataModule(SteppedData):
    """Windows of filtered series, with random signs, and their corrections as targets.

    A window's sampling probability is proportional to the rms of its correction.
    """

    def __init__(self, examples: Sequence[FilteredSeries], truth: np.ndarray, steps: int, seed: int) -> None:
        super().__init__(BATCH_SIZE, steps * BATCH_SIZE, workers=0, seed=seed)
        self.features = torch.stack([example.compute_features() for example in examples])
        corrections = np.array([(truth - example.estimate) / example.deviation for example in examples])
        self.corrections = torch.tensor(corrections).float()
        cumulative_error = np.append(0, np.mean(corrections**2, axis=0).cumsum())
        self.cumulative_weights = np.sqrt(
            cumulative_error[WINDOW_SAMPLES:] - cumulative_error[:-WINDOW_SAMPLES]
        ).cumsum()

    def describe(self) -> str:
        return "Self-training on the current estimate of the series, with fresh noise."

    def size(self, split: Split) -> int:
        return (self.epoch_size or 0) if split == "train" else 0

    def load(self, split: Split, indices: np.ndarray, rng: np.random.Generator) -> Batch:
        draws = torch.tensor(indices % len(self.features))[:, None]
        starts = np.searchsorted(
            self.cumulative_weights, self.cumulative_weights[-1] * rng.random((indices.size, 1))
        )
        windows = torch.tensor(starts + np.arange(WINDOW_SAMPLES))
        sign = torch.tensor(rng.choice([-1, 1], (indices.size, 1)))
        return {
            "input": sign[..., None] * self.features[draws, windows],
            "target": sign * self.corrections[draws, windows],
        }
