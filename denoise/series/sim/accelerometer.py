"""Simulated accelerometer series: the paper's, and approximations of Taiji-1 and GRACE-FO.

Each function returns `size` samples with their noise-free signal.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import signal

from denoise.series.segments import Series
from denoise.series.sim.processes import draw_events, draw_filtered_noise, draw_smooth_curve, draw_white_noise


def simulate_paper(rng: Generator, size: int) -> Series:
    """Return three sinusoids that approximate a 1500 s square wave, at 1 Hz, in white and colored noise."""
    phase = 2 * np.pi * np.arange(size) / 1500
    truth = np.sin(phase) + np.sin(3 * phase) / 3 + np.sin(5 * phase) / 5
    noise = 0.2 * draw_white_noise(rng, size) + 0.1 * draw_filtered_noise(rng, size, [1], [1, -0.9])
    description = f"Simulated: the paper's square wave in white and coloured noise, {size:,} s at 1 Hz."
    return Series([truth + noise], 1.0, description, 1500.0, truth)


def simulate_taiji(rng: Generator, size: int) -> Series:
    """Return the response in m/s² of the sensor's control loop to a square-wave torque, at 1 Hz."""
    period = 617.3
    loop = signal.butter(2, 0.03, output="sos")
    swing = signal.sosfilt(loop, signal.square(2 * np.pi * np.arange(size) / period))
    truth = 3e-6 + 4e-8 * swing * (1 + 0.01 * draw_smooth_curve(rng, size, 20 * period))
    noise = 1e-8 * draw_white_noise(rng, size) + 6e-9 * draw_filtered_noise(rng, size, [1], [1, -0.95])
    description = (
        f"Simulated stand-in for a Taiji-1 calibration manoeuvre, not mission data: {size:,} s at 1 Hz."
    )
    return Series([truth + noise], 1.0, description, period, truth)


def simulate_gracefo(rng: Generator, size: int) -> Series:
    """Return one Level-1A axis in m/s² at 10 Hz: bias, drag, radiation pressure, thrusters and blue noise."""
    orbit = 2 * np.pi * np.arange(size) / 56_400
    drag = 3e-8 * np.cos(orbit) * (1 + 0.3 * np.sin(orbit)) + 5e-10 * draw_smooth_curve(rng, size, 800)
    sunlight = 1.5e-8 * np.clip(60 * (np.sin(orbit) + 0.4), 0, 1)
    firings = draw_events(rng, size, 1500, lambda: np.full(rng.integers(3, 11), rng.normal(0, 3e-8)))
    truth = -1e-5 + drag + sunlight + firings
    noise = 1e-9 * draw_filtered_noise(rng, size, [1, -0.5], [1])
    description = f"Simulated stand-in for GRACE-FO Level-1A, not mission data: {size:,} samples at 10 Hz."
    return Series([truth + noise], 10.0, description, truth=truth)


SIMULATIONS: dict[str, Callable[[Generator, int], Series]] = {
    "paper": simulate_paper,
    "taiji": simulate_taiji,
    "gracefo": simulate_gracefo,
}
