"""Pairs of windows from one series: the paper's two sub-samplers, and Noise2Clean for reference."""

import hashlib
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from denoise.data.base import SPLITS, Batch, Split, SteppedData
from denoise.errors import DenoiseError
from denoise.series.dsp.cycles import fit_periodic_components
from denoise.series.io.recording import read_recording
from denoise.series.models.networks import SeriesWindows
from denoise.series.segments import Series
from denoise.series.sim.accelerometer import SIMULATIONS

VALIDATION_FRACTION = 0.1
"""The fraction of the samples before the test split."""
HELD_OUT_PAIRS = 256
SIMULATION_SEED = 0
"""The simulated series is the data set, so it is the same for every training seed."""


class TooShortError(DenoiseError):
    """The series is too short for the requested pairs."""


class SeriesPairs(SteppedData):
    """Splits a series in time, and draws pairs of windows that cross neither a split nor a gap.

    Args:
        source: The name of a simulation, or a series.
        samples: The length of the simulation.
        root: The path of a file to read instead.
        column: The file's column to use. By default, the first channel.
        rate: The sample rate in Hz, for a file without a time column.
        product: The product to select from a GRACE archive.
        satellite: The satellite to select from a GRACE archive.
        period: In seconds, or in samples if the rate is unknown. By default, the simulation's or an estimate.
        window: The length of the model's input in samples.
        test_share: The fraction at the end of the series that forms the test split.
        encoding: The encoding of a text file, such as "cp1252".
        **loader_options: The arguments of `SteppedData`.
    """

    persistent_workers = True
    halves: ClassVar[bool] = False
    centre_windows: ClassVar[bool] = False

    def __init__(
        self,
        source: str | Series = "paper",
        samples: int = 150_000,
        root: str | None = None,
        column: str | None = None,
        rate: float | None = None,
        product: str | None = None,
        satellite: str | None = None,
        period: float | None = None,
        window: int = 1500,
        test_share: float = 0.2,
        encoding: str = "utf-8",
        **loader_options: Any,
    ) -> None:
        super().__init__(**loader_options)
        if window < 2 or not 0 <= test_share < 1 or (period is not None and period <= 0):
            raise DenoiseError(
                "`data.window` must be 2 or more, `data.test_share` in [0, 1), `data.period` above 0."
            )
        self.source, self.root, self.window = source, root, window
        self.series = (
            _read_series(Path(root), column, rate, product, satellite, encoding)
            if root
            else _get_series(source, samples)
        )
        self.given_period = period * (self.series.rate or 1) if period else self.series.period
        self.values = np.concatenate(self.series.segments)
        self.edges = np.cumsum([0, *map(len, self.series.segments)])
        self.test_start = test = self.values.size - round(test_share * self.values.size)
        val = test - max(round(VALIDATION_FRACTION * test), self.min_span)
        self.bounds = dict(zip(SPLITS, [(0, val), (val, test), (test, self.values.size)], strict=True))
        # Centered in float64, and separately for the test split, which must not affect training.
        self.centered = np.zeros(self.values.size)
        for first, end in self.get_segment_bounds(0, test) + self.get_segment_bounds(test, self.values.size):
            self.centered[first:end] = self.values[first:end] - self.values[first:end].mean()
        if not (self.size("train") and self.size("val")):
            raise TooShortError(
                f"Training and validation each need {self.min_span:,} samples without a gap, and the "
                f"series has {self.values.size:,} in all. Use a longer one, or a smaller `data.window`."
            )

    @property
    def min_span(self) -> int:
        """The minimum number of consecutive samples that hold a pair."""
        return self.window

    def draw_shifts(self, lengths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the offset in samples between a pair's windows, for each of the segment `lengths`."""
        raise NotImplementedError

    def get_segment_bounds(self, first: int, end: int) -> list[tuple[int, int]]:
        """Return the start and end index of each contiguous segment within `values[first:end]`."""
        boundaries = np.unique(self.edges.clip(max(first, 0), max(end, 0))).tolist()
        return list(pairwise(boundaries))

    def draw_indices(self, split: Split, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return the (2, count, window) indices in `values` of inputs and their targets, in random order."""
        starts, lengths = self._usable_segments[split]
        chosen = np.searchsorted(lengths.cumsum(), rng.integers(lengths.sum(), size=count), "right")
        window_indices = (1 + self.halves) * np.arange(self.window)
        shifts = self.draw_shifts(lengths[chosen], rng)
        earlier = starts[chosen] + rng.integers(lengths[chosen] - shifts - window_indices[-1])
        swapped = rng.random(count) < 0.5
        return (earlier + shifts * np.array([swapped, ~swapped]))[..., None] + window_indices

    def size(self, split: Split) -> int:
        starts = int(np.sum(self._usable_segments[split][1] - self.min_span + 1))
        return starts if split == "train" or not starts else HELD_OUT_PAIRS

    def load(self, split: Split, indices: np.ndarray, rng: np.random.Generator) -> Batch:
        first, second = self.draw_indices(split, indices.size, rng)
        inputs, windows = self.centered[first], self.preprocessing
        offsets = windows.compute_offsets(inputs)
        return {
            "input": windows.convert_to_input(inputs - offsets),
            "target": windows.convert_to_input(self.targets[second] - offsets),
        }

    @cached_property
    def targets(self) -> np.ndarray:
        return self.centered

    @cached_property
    def preprocessing(self) -> Any:
        sample = self.centered[self.draw_indices("train", HELD_OUT_PAIRS, np.random.default_rng(0))[0]]
        deviation = np.sqrt(sample.var(axis=1).mean()) if self.centre_windows else sample.std()
        rate = self.series.rate and float(self.series.rate)
        audio = {"full_scale": self.series.full_scale} if self.series.full_scale else {}
        return SeriesWindows(
            self.window, float(deviation) or 1.0, rate, self.halves, self.centre_windows, **audio
        )

    def describe(self) -> str:
        return self.series.description

    def fingerprint(self) -> str | None:
        return hashlib.sha256(self.values.tobytes() + self.edges.tobytes()).hexdigest() if self.root else None

    @cached_property
    def _usable_segments(self) -> dict[Split, np.ndarray]:
        """For each split, the (2, segments) starts and lengths of the segments that hold a pair."""
        usable = {}
        for split, bounds in self.bounds.items():
            starts, ends = np.array(self.get_segment_bounds(*bounds), int).reshape(-1, 2).T
            usable[split] = np.array([starts, ends - starts])[:, ends - starts >= self.min_span]
        return usable


class PeriodicPairs(SeriesPairs):
    """A window and the one k periods later, for k from 2 to the number of cycles minus one.

    A fractional shift is rounded to whole samples, because interpolation would change the target's noise.
    """

    @cached_property
    def period(self) -> float:
        """In samples."""
        before_test = (self.values[first:end] for first, end in self.get_segment_bounds(0, self.test_start))
        return self.given_period or estimate_period(max(before_test, key=len))

    @property
    def min_span(self) -> int:
        return int(np.ceil(max(2 * self.period + self.window, 3 * self.period)))

    def draw_shifts(self, lengths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        max_cycles = ((lengths - max(self.period, self.window)) / self.period).astype(int)
        return np.rint(rng.integers(2, np.maximum(max_cycles, 2) + 1) * self.period).astype(int)


class OddEvenPairs(SeriesPairs):
    """The odd and the even samples of a span of two windows."""

    halves = True
    centre_windows = True

    @property
    def min_span(self) -> int:
        return 2 * self.window

    def draw_shifts(self, lengths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.ones_like(lengths)


class CleanPairs(SeriesPairs):
    """A window and its noise-free signal, which only a simulation has."""

    def __init__(self, root: str | None = None, **settings: Any) -> None:
        if root:
            raise DenoiseError("Noise2Clean needs the truth, which a file lacks. Leave out `data.root`.")
        super().__init__(**settings)

    def draw_shifts(self, lengths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.zeros_like(lengths)

    @cached_property
    def targets(self) -> np.ndarray:
        return self.series.truth - (self.values - self.centered)


def estimate_period(values: np.ndarray) -> float:
    """Return the period in samples of the cycle with the most harmonics in (samples,) `values`."""
    _, components = fit_periodic_components(values / (values.std() or 1))
    if not components:
        raise DenoiseError(
            "No period was found in the series. Give one with `--period`, or `data.period` in training, "
            "or choose a method that needs none."
        )
    return 1 / max(components, key=lambda component: component.harmonics).frequency


def _get_series(source: str | Series, samples: int) -> Series:
    if isinstance(source, Series):
        return source
    if source not in SIMULATIONS:
        raise DenoiseError(f"`data.source` is {source!r}; it must be one of {', '.join(SIMULATIONS)}.")
    return SIMULATIONS[source](np.random.default_rng(SIMULATION_SEED), samples)


def _read_series(
    path: Path,
    column: str | None,
    rate: float | None,
    product: str | None,
    satellite: str | None,
    encoding: str,
) -> Series:
    columns = None if column is None else [str(column)]
    recording = read_recording(path, columns, rate, product, satellite, encoding)
    if not recording.channels:
        raise DenoiseError(f"No column of {path} looks like a measurement. Choose one with `data.column`.")
    description = f"Read from {path.name}, column {recording.channels[0]}. With no truth there is no SNR."
    return Series(recording.get_segments(0), recording.rate, description, full_scale=recording.full_scale)
