"""Signal and noise generators for evaluating cleaning methods. Lengths and periods are in samples."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import signal

from denoise.series.sim.processes import draw_events, draw_filtered_noise, draw_smooth_curve, draw_white_noise

SeriesGenerator = Callable[[Generator, int], np.ndarray]


def _draw_pink_noise(rng: Generator, size: int) -> np.ndarray:
    frequency = np.maximum(np.fft.rfftfreq(size), 1e-3)
    noise = np.fft.irfft(np.fft.rfft(draw_white_noise(rng, size)) / np.sqrt(frequency), size)
    return noise / noise.std()


def _draw_sign(rng: Generator) -> float:
    return rng.choice([-1.0, 1.0])


def _draw_tones(rng: Generator, size: int) -> np.ndarray:
    phases = np.outer(np.geomspace(0.004, 0.3, 4) * rng.uniform(0.8, 1.2, 4), np.arange(size))
    return rng.uniform(0.3, 1, 4) @ np.sin(2 * np.pi * (phases + rng.random((4, 1))))


def _draw_pulses(rng: Generator, size: int) -> np.ndarray:
    return draw_events(
        rng, size, 400, lambda: np.full(rng.integers(3, 40), _draw_sign(rng) * rng.uniform(1, 4))
    )


def _draw_bumps(rng: Generator, size: int) -> np.ndarray:
    return draw_events(rng, size, 400, lambda: rng.normal(0, 2) * np.hanning(rng.integers(20, 300)) ** 2)


def _draw_levels(rng: Generator, size: int) -> np.ndarray:
    interval = np.cumsum(rng.random(size) < 1 / 300)
    return rng.standard_normal(interval[-1] + 1)[interval]


def _draw_sweeps(rng: Generator, size: int) -> np.ndarray:
    def draw_sweep() -> np.ndarray:
        time = np.arange(rng.integers(1500, 4000))
        wave = signal.chirp(time, rng.uniform(0.002, 0.01), time.size, rng.uniform(0.05, 0.15))
        return wave * signal.windows.tukey(time.size, 0.3)

    return draw_events(rng, size, 3500, draw_sweep)


def _draw_heartbeat(rng: Generator, size: int) -> np.ndarray:
    beats = np.cumsum(rng.normal(210, 12, size // 150 + 2)) - 300
    time = np.arange(size)
    elapsed = time - beats[np.searchsorted(beats, time) - 1]
    waves = (0.15, 25, 7), (-0.2, 54, 2), (1, 60, 2.5), (-0.25, 67, 2.5), (0.3, 115, 12)
    return np.sum(
        [height * np.exp(-(((elapsed - delay) / width) ** 2) / 2) for height, delay, width in waves], axis=0
    )


def _draw_sawtooth(rng: Generator, size: int) -> np.ndarray:
    return signal.sawtooth(2 * np.pi * np.arange(size) / rng.uniform(150, 400))


def _draw_packets(rng: Generator, size: int) -> np.ndarray:
    def draw_packet() -> np.ndarray:
        time = np.arange(rng.integers(80, 400))
        carrier = np.sin(2 * np.pi * (rng.uniform(0.02, 0.12) * time + rng.random()))
        return rng.uniform(0.5, 2) * np.hanning(time.size) * carrier

    return draw_events(rng, size, 900, draw_packet)


def _draw_relaxations(rng: Generator, size: int) -> np.ndarray:
    return draw_events(
        rng, size, 600, lambda: rng.uniform(1, 3) * np.exp(-np.arange(600) / rng.uniform(20, 80))
    )


def _draw_siren(rng: Generator, size: int) -> np.ndarray:
    cycles = np.cumsum(0.03 * np.exp(0.2 * draw_smooth_curve(rng, size, 2500)))
    return (1 + 0.2 * draw_smooth_curve(rng, size, 4000)) * np.sin(2 * np.pi * cycles)


def _draw_gait(rng: Generator, size: int) -> np.ndarray:
    phase = 2 * np.pi * np.cumsum((1 + 0.01 * draw_smooth_curve(rng, size, 3000)) / 110)
    stride = sum(np.sin(k * phase + rng.uniform(0, 2 * np.pi)) / k for k in range(1, 7))
    return stride * (1 + 0.1 * draw_smooth_curve(rng, size, 2000))


def _draw_corners(rng: Generator, size: int) -> np.ndarray:
    knots = np.sort(rng.uniform(0, size, size // 200 + 2))
    return np.interp(np.arange(size), knots, rng.standard_normal(knots.size))


def _draw_hum(rng: Generator, size: int) -> np.ndarray:
    phase = 2 * np.pi * rng.uniform(0.05, 0.1) * np.arange(size)
    return 0.5 * np.sin(phase) + 0.2 * np.sin(3 * phase + 1)


SIGNALS: dict[str, SeriesGenerator] = {
    "tones": _draw_tones,
    "tones+pulses": lambda rng, size: _draw_tones(rng, size) + _draw_pulses(rng, size),
    "pulses": _draw_pulses,
    "bumps": _draw_bumps,
    "levels": _draw_levels,
    "sweeps": _draw_sweeps,
    "heartbeat": _draw_heartbeat,
    "sawtooth": _draw_sawtooth,
    "smooth": lambda rng, size: draw_smooth_curve(rng, size, 150),
    "packets": _draw_packets,
    "relaxations": _draw_relaxations,
    "siren": _draw_siren,
    "gait": _draw_gait,
    "corners": _draw_corners,
    "corners+hum": lambda rng, size: _draw_corners(rng, size) + _draw_hum(rng, size),
}
NOISES: dict[str, SeriesGenerator] = {
    "white": draw_white_noise,
    "red": lambda rng, size: draw_filtered_noise(rng, size, [1], [1, -0.7]),
    "blue": lambda rng, size: draw_filtered_noise(rng, size, [1, -0.7], [1]),
    "pink": _draw_pink_noise,
    "swelling": lambda rng, size: (
        draw_white_noise(rng, size) * np.exp(0.6 * draw_smooth_curve(rng, size, 6000))
    ),
    "student": lambda rng, size: rng.standard_t(3, size),
    "resonant": lambda rng, size: draw_filtered_noise(rng, size, [1], [1, -0.9, 0.64]),
    "laplace": lambda rng, size: rng.laplace(size=size),
    "switching": lambda rng, size: (
        draw_filtered_noise(rng, size, [1], [1, -0.4]) * (1 + 3 * (np.arange(size) // 7000 % 2))
    ),
    "glitchy": lambda rng, size: draw_white_noise(rng, size) * np.where(rng.random(size) < 0.01, 12, 1),
}

TUNING_KINDS = (
    ("tones", "white", 3),
    ("tones+pulses", "red", 8),
    ("bumps", "swelling", 5),
    ("levels", "student", 8),
    ("bumps", "student", 3),
    ("sweeps", "white", 2),
    ("heartbeat", "pink", 6),
    ("sawtooth", "red", 8),
    ("smooth", "blue", 5),
)
"""Signal, noise and input SNR in dB of the kinds that `auto` was developed on."""
HELD_OUT_KINDS = (
    ("packets", "switching", 2),
    ("relaxations", "resonant", 4),
    ("siren", "laplace", 3),
    ("gait", "red", 6),
    ("corners+hum", "glitchy", 6),
    ("pulses", "pink", 6),
    ("corners", "swelling", 8),
)
"""The kinds that were not used in its development."""


def simulate(
    signal_kind: str, noise_kind: str, snr_db: float, size: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a noisy series at `snr_db` and its clean signal, each (size,)."""
    rng = np.random.default_rng(seed)
    truth, noise = SIGNALS[signal_kind](rng, size), NOISES[noise_kind](rng, size)
    return truth + noise * truth.std() / noise.std() * 10 ** (-snr_db / 20), truth
