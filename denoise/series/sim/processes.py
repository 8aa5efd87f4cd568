"""Random processes for simulated series. Each function returns (size,) values; lengths are in samples."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import interpolate, signal


def draw_smooth_curve(rng: Generator, size: int, spacing: float) -> np.ndarray:
    """Return a cubic spline through standard normal values that are `spacing` apart."""
    knots = (np.arange(int(size / spacing) + 4) - 1) * spacing
    return interpolate.CubicSpline(knots, rng.standard_normal(knots.size))(np.arange(size))


def draw_events(
    rng: Generator, size: int, spacing: float, draw_shape: Callable[[], np.ndarray]
) -> np.ndarray:
    """Return independent draws of `draw_shape()` at random times, with a mean interval of `spacing`."""
    series = np.zeros(size)
    for start in rng.integers(0, size, max(1, round(size / spacing))):
        event = draw_shape()[: size - start]
        series[start : start + event.size] += event
    return series


def draw_white_noise(rng: Generator, size: int) -> np.ndarray:
    """Return Gaussian white noise of unit variance."""
    return rng.standard_normal(size)


def draw_filtered_noise(rng: Generator, size: int, zeros: list[float], poles: list[float]) -> np.ndarray:
    """Return Gaussian noise of unit variance from the filter `lfilter(zeros, poles)`."""
    noise = signal.lfilter(zeros, poles, draw_white_noise(rng, size))
    return noise / noise.std()
