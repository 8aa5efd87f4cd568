"""Simulated instrumental transients (glitches) in whitened strain."""

import numpy as np
from scipy import fft, signal

from denoise.mergers.dsp.time_shift import compute_delay_phasors


def _get_frequencies(time: np.ndarray) -> np.ndarray:
    return fft.rfftfreq(len(time), time[1] - time[0])


def _synthesize_pulse(magnitude: np.ndarray, time: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a pulse at time 0 with the spectral `magnitude`, a random phase and a slight dispersion."""
    frequency = _get_frequencies(time)
    phase = rng.uniform(0, 2 * np.pi) + 0.5 * rng.standard_t(4) * np.log(frequency.clip(10) / 100) ** 2
    delay = compute_delay_phasors(frequency, -time[0], double=True)
    return fft.irfft(magnitude * np.exp(1j * phase) * delay, len(time))


def _draw_blip(time: np.ndarray, gain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a broad Gaussian in log frequency: Gravity Spy's blip, tomte and koi fish classes."""
    center, width = _draw_log_uniform(rng, 22, 280), rng.uniform(0.2, 1.0)
    return _synthesize_pulse(
        np.exp(-0.5 * (np.log(_get_frequencies(time).clip(1) / center) / width) ** 2), time, rng
    )


def _draw_impulse(time: np.ndarray, gain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a Gaussian pulse or step in the strain, shaped by the whitening filter."""
    frequency = _get_frequencies(time).clip(1)
    pulse = np.exp(-0.5 * (frequency / _draw_log_uniform(rng, 25, 400)) ** 2) * frequency ** rng.uniform(
        -2, 1
    )
    return _synthesize_pulse(pulse * gain, time, rng)


def _draw_sine_gaussian(time: np.ndarray, gain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    frequency, quality = _draw_log_uniform(rng, 25, 380), _draw_log_uniform(rng, 1.5, 30)
    phase = 2 * np.pi * frequency * time
    wave = np.exp(-((phase / quality) ** 2)) * np.cos(phase + rng.uniform(0, 2 * np.pi))
    return fft.irfft(fft.rfft(wave) * gain, len(time)) if rng.random() < 0.5 else wave


def _draw_scattering_arch(time: np.ndarray, gain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw scattered light: a slow, low-frequency arch."""
    envelope = np.cos((np.pi * time / _draw_log_uniform(rng, 0.3, 4)).clip(-np.pi / 2, np.pi / 2))
    return envelope**4 * np.cos(2 * np.pi * np.cumsum(rng.uniform(24, 65) * envelope) * (time[1] - time[0]))


def _draw_whistle(time: np.ndarray, gain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a linear frequency sweep with a Gaussian envelope."""
    duration, frequency = _draw_log_uniform(rng, 0.03, 0.4), rng.uniform(60, 350)
    sweep = rng.uniform(-0.8, 0.8) * frequency / duration
    return np.exp(-((time / duration) ** 2)) * np.cos(2 * np.pi * (frequency + sweep * time / 2) * time)


def _draw_noise_burst(time: np.ndarray, gain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a burst of band-limited noise."""
    band = np.abs(fft.rfft(_draw_blip(time, gain, rng)))
    noise = fft.irfft(fft.rfft(rng.standard_normal(len(time))) * band, len(time))
    return noise * np.exp(-((time / _draw_log_uniform(rng, 0.01, 0.4)) ** 2))


def _draw_ringdown(time: np.ndarray, gain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw the impulse response of a damped resonance, such as a control loop. It is asymmetric in time."""
    ratio = 1j * _get_frequencies(time) / _draw_log_uniform(rng, 15, 250)
    response = ratio ** rng.integers(3) / (1 + ratio / _draw_log_uniform(rng, 0.4, 8) + ratio**2)
    delay = compute_delay_phasors(_get_frequencies(time), -time[0], double=True)
    return fft.irfft(response * delay * gain / (1 + ratio * rng.choice([0, 0.3, 1])), len(time))


def _draw_wavelets(time: np.ndarray, gain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a cluster of short wavelets, which can approximate any short transient."""
    center, scatter = _draw_log_uniform(rng, 30, 200), _draw_log_uniform(rng, 0.002, 0.04)
    count = rng.integers(2, 6)
    frequency = (center * rng.lognormal(0, 0.5, (count, 1))).clip(20, 400)
    phase = 2 * np.pi * frequency * (time - rng.normal(0, scatter, (count, 1)))
    envelope = np.exp(-((phase / rng.uniform(1.5, 7, (count, 1))) ** 2).clip(max=60))
    return rng.lognormal(0, 0.5, count) @ (envelope * np.cos(phase + rng.uniform(0, 2 * np.pi, (count, 1))))


def _draw_harmonic_arches(time: np.ndarray, gain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw light that is scattered several times from an oscillating surface."""
    period, peak_frequency = _draw_log_uniform(rng, 0.25, 6), rng.uniform(12, 45)
    phase = peak_frequency * period * np.sin(2 * np.pi * time / period + rng.uniform(-1, 1))
    orders = np.arange(1, rng.integers(2, 5) + 1)[:, None]
    wave = (rng.uniform(0.05, 0.5) ** orders * np.sin(orders * phase + rng.uniform(0, 2 * np.pi))).sum(0)
    faded = (
        wave * np.exp(-((time / _draw_log_uniform(rng, 0.2, 1)) ** 2)) * signal.windows.tukey(len(time), 0.2)
    )
    return fft.irfft(fft.rfft(faded) * gain, len(time))


def _draw_repeating_pulses(time: np.ndarray, gain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw several pulses of one shape, as in repeating blips and light modulation."""
    pulse = (_draw_blip, _draw_impulse, _draw_ringdown)[rng.integers(3)](time, gain, rng)
    delays = rng.normal(0, _draw_log_uniform(rng, 0.01, 0.4), rng.integers(1, 5)) / (time[1] - time[0])
    return pulse + sum(rng.uniform(-1, 1) * np.roll(pulse, round(delay)) for delay in delays)


GLITCH_PROBABILITIES = {
    _draw_blip: 0.24,
    _draw_impulse: 0.14,
    _draw_ringdown: 0.1,
    _draw_wavelets: 0.1,
    _draw_sine_gaussian: 0.1,
    _draw_noise_burst: 0.1,
    _draw_repeating_pulses: 0.07,
    _draw_scattering_arch: 0.05,
    _draw_harmonic_arches: 0.06,
    _draw_whistle: 0.04,
}
MIN_SNR, MAX_SNR = 6.5, 3000.0
"""Gravity Spy's catalogs start at an SNR of 7.5, and the counts fall about as 1 / SNR from there."""


def draw_glitch(time: np.ndarray, gain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a whitened glitch at time 0, of a random class and with a Pareto-distributed SNR.

    Args:
        time: Evenly spaced times in seconds, shape (samples,).
        gain: Whitening gain on the bins of their real FFT, at any scale; 0 outside its band.

    Returns:
        A series in the shape of `time`, whose norm is its SNR.
    """
    draw_shape = list(GLITCH_PROBABILITIES)[
        rng.choice(len(GLITCH_PROBABILITIES), p=list(GLITCH_PROBABILITIES.values()))
    ]
    shape = fft.irfft(fft.rfft(draw_shape(time, gain, rng)) * (gain > 0), len(time))
    return shape / np.linalg.norm(shape) * min(MIN_SNR * (1 + rng.pareto(1.0)), MAX_SNR)


def _draw_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
