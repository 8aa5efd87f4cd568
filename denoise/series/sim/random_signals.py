"""Synthetic signals for pretraining. Each generator returns (size,) values that are nearly periodic.

The parameter ranges are intended to exceed those of any instrument, and are not tuned.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import fft, special


def draw_log_uniform(rng: Generator, low: float, height: float) -> float:
    """Return a value whose logarithm is uniform between those of `low` and `high`."""
    return float(low * (height / low) ** rng.random())


def draw_periodic_curve(rng: Generator, size: int, span: float) -> np.ndarray:
    """Return a periodic Gaussian curve of about unit variance that changes over `span` samples."""
    count = int(np.clip(size / span, 2, size // 2))
    lines = rng.standard_normal(2 * count).view(complex) * np.exp(-2 * (np.arange(count) / count) ** 2)
    return fft.irfft(lines, size) * size / np.sqrt(2 * count)


def interpolate_spectrum(shape: Callable[[np.ndarray], np.ndarray], size: int) -> np.ndarray:
    """Return the smooth function of frequency `shape`, interpolated to the rfft bins of `size` samples."""
    grid = np.concatenate([np.geomspace(1 / size, 0.1, 300, endpoint=False), np.linspace(0.1, 0.5, 100)])
    return np.interp(fft.rfftfreq(size), grid, shape(grid))


def draw_spectral_ripple(rng: Generator, frequency: np.ndarray, octaves: float) -> np.ndarray:
    """Return a random function of `frequency` with unit variance and a correlation length of `octaves`."""
    phases = np.outer(np.log2(frequency), rng.normal(0, 2 / octaves, 6)) + rng.uniform(0, 2 * np.pi, 6)
    return np.cos(phases).sum(axis=1) / np.sqrt(3)


def _draw_amplitude_spectrum(rng: Generator, size: int, center: float) -> np.ndarray:
    """Return the amplitude spectrum of a low-pass, a band-pass or a resonance near the frequency `center`."""

    def shape(frequency: np.ndarray) -> np.ndarray:
        ratio = frequency / center
        if rng.random() < 0.15:
            amplitude = 1 / np.sqrt(1 + (draw_log_uniform(rng, 1, 40) * (ratio - 1 / ratio)) ** 2)
        else:
            rise, fall = (
                rng.choice([0, 0, rng.uniform(0, 1), rng.uniform(1, 4)]),
                draw_log_uniform(rng, 0.5, 5),
            )
            amplitude = ratio**rise / np.sqrt(1 + ratio ** (2 * (rise + fall)))
        amplitude *= np.exp(
            rng.uniform(0, 0.6) * draw_spectral_ripple(rng, frequency, draw_log_uniform(rng, 0.3, 3))
        )
        return amplitude / np.sqrt(1 + (frequency / draw_log_uniform(rng, min(3 * center, 0.4), 2)) ** 8)

    return interpolate_spectrum(shape, size)


def _apply_response(values: np.ndarray, amplitude: np.ndarray) -> np.ndarray:
    result = fft.irfft(fft.rfft(values) * amplitude, values.size)
    return result / (result.std() + 1e-30)


def _draw_frequency(rng: Generator, size: int) -> float:
    return draw_log_uniform(rng, max(2 / size, 4e-4), 0.1 if rng.random() < 0.6 else 0.5)


def _draw_event_times(rng: Generator, size: int, spacing: float) -> np.ndarray:
    """Return uniformly random or quasi-periodic times in samples."""
    count = max(1, round(size / spacing))
    if rng.random() < 0.6:
        return np.sort(rng.uniform(0, size, count))
    return np.cumsum(size / count * rng.lognormal(0, draw_log_uniform(rng, 0.005, 0.3), count)) % size


def draw_envelope(rng: Generator, size: int, min_span: float = 30) -> np.ndarray:
    """Return a constant, modulated, gated or bursty envelope, with a time scale of at least `min_span`
    samples."""
    span, kind = draw_log_uniform(rng, min(min_span, size / 4), size / 2), rng.random()
    if kind < 0.2:
        return np.ones(size)
    if kind < 0.5:
        return np.exp(rng.uniform(0.1, 1.3) * draw_periodic_curve(rng, size, span))
    if kind < 0.75:
        gate = special.expit(
            draw_log_uniform(rng, 3, 100)
            * (draw_periodic_curve(rng, size, max(span, size / 20)) - rng.normal())
        )
        return (gate + draw_log_uniform(rng, 1e-3, 0.3)) * np.exp(
            rng.uniform(0, 0.5) * draw_periodic_curve(rng, size, span)
        )
    scaled_time = np.arange(size) / min(span, size / 8)
    burst = -np.expm1(-((scaled_time / draw_log_uniform(rng, 0.01, 1)) ** 2)) * np.exp(
        -(scaled_time ** rng.uniform(0.5, 1.2))
    )
    onsets = rng.integers(size) + (rng.normal(0, rng.choice([2 * span, size]), rng.integers(1, 5))).astype(
        int
    )
    return np.sum([rng.lognormal(0, 0.8) * np.roll(burst, onset) for onset in onsets], axis=0)


def draw_modulated_noise(rng: Generator, size: int) -> np.ndarray:
    """Return amplitude-modulated colored noise, as in vibration, speech or an earthquake."""
    center = _draw_frequency(rng, size)
    amplitude_spectrum, envelope = (
        _draw_amplitude_spectrum(rng, size, center),
        draw_envelope(rng, size, 1 / center),
    )
    if rng.random() < 0.5:
        return _apply_response(envelope * rng.standard_normal(size), amplitude_spectrum)
    return envelope * _apply_response(rng.standard_normal(size), amplitude_spectrum)


def draw_motion(rng: Generator, size: int) -> np.ndarray:
    """Return a force with stochastic volatility through a causal filter, as from a moving body or vehicle."""
    frequency = np.maximum(fft.rfftfreq(size), 1 / draw_log_uniform(rng, 100, 2 * size))
    volatility = _apply_response(rng.standard_normal(size), frequency ** -rng.uniform(0.4, 1))
    force = rng.standard_normal(size) * np.exp(rng.uniform(0.3, 1.5) * volatility)
    if rng.random() < 0.5:
        force *= draw_envelope(rng, size, 300)
    laplace = 1j * fft.rfftfreq(size)
    response = (1 + laplace / _draw_frequency(rng, size)) ** -rng.uniform(0.5, 2)
    if rng.random() < 0.6:
        laplace /= draw_log_uniform(rng, 0.005, 0.5)
        response /= 1 + laplace * draw_log_uniform(rng, 0.1, 2) + laplace**2
    return _apply_response(force, response)


def _draw_event(rng: Generator, length: int, width: float, kind: int) -> np.ndarray:
    """Return `length` samples with one transient at the start, which lasts about `width` samples."""
    scaled_time = np.arange(length) / width
    if kind == 0:  # a damped oscillation
        cycles = [min(draw_log_uniform(rng, 0.3, 8), 0.48 * width) for _ in range(rng.choice([1, 1, 2, 3]))]
        phase = rng.choice([0, rng.random()])
        modes = [rng.normal() * np.sin(2 * np.pi * (count * scaled_time + phase)) for count in cycles]
        return np.sum(modes, axis=0) * np.exp(-scaled_time)
    if kind == 1:  # a few smooth lobes
        lobes = [
            (rng.normal(), rng.uniform(2, 4), draw_log_uniform(rng, 0.1, 1))
            for _ in range(rng.integers(1, 5))
        ]
        return np.sum(
            [
                height * np.exp(-(((scaled_time - delay) / duration) ** 2))
                for height, delay, duration in lobes
            ],
            axis=0,
        )
    if kind == 2:  # a pulse
        return 1.0 * (scaled_time < 1)
    if kind == 3:  # an exponential decay
        return np.exp(-scaled_time) * -np.expm1(
            -(scaled_time + 1 / width) / draw_log_uniform(rng, 0.003, 0.5)
        )
    crackle = np.convolve(rng.standard_normal(length), np.hanning(3 + int(width * rng.random() ** 3)))
    return crackle[:length] * np.exp(-scaled_time)


def draw_transients(rng: Generator, size: int) -> np.ndarray:
    """Return a train of transients with one or several shapes."""
    width, kind = draw_log_uniform(rng, 0.7, min(300, size / 20)), int(rng.integers(5))
    times = _draw_event_times(
        rng, size, draw_log_uniform(rng, min(max(4 * width, 30), size / 2), size / 2)
    ).astype(int)
    heights = rng.lognormal(0, rng.uniform(0, 1), times.size) * rng.choice(
        [1, rng.choice([-1, 1])], times.size
    )
    shapes, series = rng.choice([1, 2, 6]), np.zeros(2 * size)
    for shape in range(shapes):
        duration = width * rng.lognormal(0, 0.4)
        event = _draw_event(
            rng,
            min(size, int(8 * duration) + 4),
            duration,
            kind if rng.random() < 0.8 else int(rng.integers(5)),
        )
        event /= np.abs(event).max() + 1e-30
        for time, height in zip(times[shape::shapes], heights[shape::shapes], strict=True):
            series[time : time + event.size] += height * event
    return series[:size] + series[size:]


def draw_cycles(rng: Generator, size: int) -> np.ndarray:
    """Return a repeating waveform whose rate and shape drift, as from gait, a heartbeat or a machine."""
    period = draw_log_uniform(rng, 12, min(3000, size / 3))
    rate = np.exp(
        draw_log_uniform(rng, 0.002, 0.25)
        * draw_periodic_curve(rng, size, period * draw_log_uniform(rng, 1, 20))
    )
    phase = np.cumsum(rate) * round(size / period) / rate.sum()
    phase_index, harmonics = (phase % 1 * 4096).astype(int) % 4096, np.arange(1, int(min(period / 2, 500)))
    knee, fall, sharp = draw_log_uniform(rng, 1, 12), rng.uniform(1, 4), rng.random() < 0.5

    def draw_shape() -> np.ndarray:
        if sharp:
            lines = fft.rfft(_draw_event(rng, 4096, 700 / knee, int(rng.integers(4))))[harmonics]
        else:
            lines = rng.standard_normal(2 * harmonics.size).view(complex) / (1 + (harmonics / knee) ** fall)
        cycle = fft.irfft(np.append(0, lines), 4096)
        return cycle[phase_index] / (cycle.std() + 1e-30)

    series = draw_shape()
    for _ in range(2):
        series += (
            draw_log_uniform(rng, 0.02, 0.6)
            * draw_shape()
            * draw_periodic_curve(rng, size, period * draw_log_uniform(rng, 0.7, 10))
        )
    if rng.random() < 0.4:  # each cycle excites a vibration
        vibration = _apply_response(
            rng.standard_normal(size), _draw_amplitude_spectrum(rng, size, min(0.4, knee * 3 / period))
        )
        series += (
            draw_log_uniform(rng, 0.1, 2) * vibration * np.exp(-(phase % 1) * draw_log_uniform(rng, 3, 40))
        )
    return series * draw_envelope(rng, size, 4 * period)


def draw_piecewise_linear(rng: Generator, size: int) -> np.ndarray:
    """Return steps, ramps or corners, optionally through a second-order sensor response."""
    times = np.sort(_draw_event_times(rng, size, draw_log_uniform(rng, 50, size / 2)))
    heights, time = (
        rng.standard_normal(times.size) * rng.lognormal(0, rng.random(), times.size),
        np.arange(size),
    )
    interval = np.searchsorted(times, time) - 1
    if rng.random() < 0.25:
        series = np.interp(time, times, heights, period=size)
    else:
        slopes = rng.standard_normal(times.size) * (rng.random(times.size) < rng.uniform(-0.5, 1))
        series = heights[interval] + slopes[interval] * ((time - times[interval]) % size) * times.size / size
    if rng.random() < 0.5:
        return series
    laplace = 1j * fft.rfftfreq(size) / draw_log_uniform(rng, 0.003, 0.3)
    return _apply_response(series, 1 / (1 + laplace * draw_log_uniform(rng, 0.2, 3) + laplace**2))


def draw_tones(rng: Generator, size: int) -> np.ndarray:
    """Return a constant or frequency-modulated tone, with harmonics that may alias."""
    frequency = draw_log_uniform(rng, 4 / size, 0.45) if rng.random() < 0.5 else rng.uniform(0.01, 0.45)
    log_deviation = draw_log_uniform(rng, 1e-4, 0.7) * draw_periodic_curve(
        rng, size, draw_log_uniform(rng, min(10 / frequency, size), size)
    )
    phase = np.cumsum(frequency * np.exp(log_deviation))
    phase *= 2 * np.pi * max(1, round(phase[-1])) / phase[-1]
    series = np.sin(phase)
    for harmonic in range(2, rng.choice([2, 2, 4, 6])):
        series += draw_log_uniform(rng, 0.02, 0.7) * np.sin(harmonic * phase + rng.uniform(0, 2 * np.pi))
    return series * draw_envelope(rng, size, 5 / frequency)


def draw_drift(rng: Generator, size: int) -> np.ndarray:
    """Return a curve that changes over at least 1% of the series."""
    return draw_periodic_curve(rng, size, draw_log_uniform(rng, size / 100, size / 2))


GENERATOR_PROBABILITIES = {
    draw_modulated_noise: 0.24,
    draw_motion: 0.2,
    draw_transients: 0.19,
    draw_cycles: 0.16,
    draw_piecewise_linear: 0.1,
    draw_tones: 0.07,
    draw_drift: 0.04,
}


def draw_random_signal(rng: Generator, size: int) -> np.ndarray:
    """Return a sum of one to four signals of different amplitudes, with zero mean and unit variance."""
    generators, total = list(GENERATOR_PROBABILITIES), np.zeros(size)
    common_envelope = draw_envelope(rng, size, 200) if rng.random() < 0.25 else 1
    for rank, kind in enumerate(
        rng.choice(len(generators), rng.choice([1, 1, 2, 2, 3, 4]), p=list(GENERATOR_PROBABILITIES.values()))
    ):
        part = generators[kind](rng, size) * common_envelope
        total += part / (part.std() + 1e-30) * (draw_log_uniform(rng, 0.03, 1) if rank else 1)
    return (total - total.mean()) / (total.std() + 1e-30)
