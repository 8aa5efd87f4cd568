"""Test data for `recover`: noise with a known merger or glitch, simulated independently with PyCBC."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pycbc import psd
from pycbc.detector import Detector
from pycbc.types import TimeSeries
from pycbc.waveform import get_fd_waveform
from scipy import fft, signal

from denoise.mergers.dsp.spectrum import estimate_asd
from denoise.mergers.io.catalogue import find_strain
from denoise.mergers.physics.conversions import compute_chirp_mass
from denoise.mergers.sim.detectors import DESIGN_CURVES, GPS_TIME
from denoise.mergers.sim.populations import get_population

RATE, SECONDS = 2048, 32
FREQUENCIES = fft.rfftfreq(SECONDS * RATE, 1 / RATE)
EVALUATION_BAND_HZ, EVALUATION_WINDOW_SECONDS = (20, 500), (-1.65, 0.35)
"""Frequency band, and window around the merger, in which SNRs and overlaps are computed."""
MERGER_TIME_RANGE_SECONDS = (12, 26)
"""Relative to the start of the noise."""


@dataclass
class Trial:
    """Noise, signal and glitch of shape (detectors, samples), with their ASDs of shape (detectors, bins)."""

    detectors: Sequence[str]
    noise: np.ndarray
    asd: np.ndarray
    time: float
    """Seconds from the start to the merger or the glitch."""
    signal: np.ndarray
    glitch: np.ndarray
    truth: dict[str, float] = field(default_factory=dict)

    def to_series(self) -> dict[str, TimeSeries]:
        """Return the sum of the noise, the signal and the glitch, by detector."""
        rows = zip(self.detectors, self.noise + self.signal + self.glitch, strict=True)
        return {name: TimeSeries(row, 1 / RATE, GPS_TIME) for name, row in rows}

    def whiten(self, strain: np.ndarray) -> np.ndarray:
        """Whiten `strain` and crop it to the evaluation window. The norm of the result is its SNR."""
        gain = ((EVALUATION_BAND_HZ[0] <= FREQUENCIES) & (EVALUATION_BAND_HZ[1] >= FREQUENCIES)) / self.asd
        first, end = (round((self.time + offset) * RATE) for offset in EVALUATION_WINDOW_SECONDS)
        return fft.irfft(fft.rfft(strain) * gain)[:, first:end] * np.sqrt(2 / RATE)

    def compute_overlap(self, estimate: np.ndarray) -> float:
        """Return the network overlap of `estimate` with the true signal, with no shift in time or phase."""
        estimated, expected = self.whiten(estimate), self.whiten(self.signal)
        return float(
            (estimated * expected).sum() / (np.linalg.norm(estimated) * np.linalg.norm(expected) or 1)
        )

    def add_merger(self, population: str, snr: float, rng: np.random.Generator) -> None:
        """Add a precessing binary from `population`, with the network optimal `snr`."""
        self.add_binary(get_population(population).draw_binary(rng), snr, rng)

    def add_binary(self, binary: dict[str, float], snr: float, rng: np.random.Generator) -> None:
        """Add `binary` (arguments of PyCBC's generators) from a random direction, with the network optimal
        `snr`."""
        mass1, mass2 = binary["mass1"], binary["mass2"]
        # Light binaries start late enough to fit before the merger.
        f_lower = max(15.0, 24 * (5.8 / compute_chirp_mass(mass1, mass2)) ** (5 / 8))
        plus, cross = get_fd_waveform(
            approximant="IMRPhenomXPHM",
            delta_f=1 / SECONDS,
            f_lower=f_lower,
            f_ref=max(20, f_lower),
            f_final=RATE / 2,
            **binary,
        )
        taper = np.sin(np.pi / 2 * np.interp(FREQUENCIES, [f_lower, f_lower + 3], [0, 1])) ** 2
        direction = rng.uniform(0, 2 * np.pi), np.arcsin(rng.uniform(-1, 1))
        polarization, sites = rng.uniform(0, np.pi), [Detector(name, GPS_TIME) for name in self.detectors]
        for row, site in zip(self.signal, sites, strict=True):
            f_plus, f_cross = site.antenna_pattern(*direction, polarization, GPS_TIME)
            arrival = self.time + site.time_delay_from_detector(sites[0], *direction, GPS_TIME)
            projected = (f_plus * plus.numpy() + f_cross * cross.numpy()) * taper
            row[:] = fft.irfft(projected * np.exp(-2j * np.pi * FREQUENCIES * arrival))
        self.signal *= snr / np.linalg.norm(self.whiten(self.signal))
        self.truth = {
            "chirp_mass": compute_chirp_mass(mass1, mass2),
            "mass_ratio": mass2 / mass1,
            "effective_spin": (mass1 * binary.get("spin1z", 0) + mass2 * binary.get("spin2z", 0))
            / (mass1 + mass2),
        }

    def add_glitch(self, clip: np.ndarray, row: int, offset: float) -> None:
        """Cross-fade a whitened `clip` at `RATE` into detector `row`, centered `offset` seconds
        after `time`."""
        asd = self.asd[row] * (FREQUENCIES >= 15) * np.sqrt(RATE / 2)
        tapered = self.noise[row] * signal.windows.tukey(SECONDS * RATE, 0.1)
        white = fft.irfft(np.divide(fft.rfft(tapered), asd, where=asd > 0, out=np.zeros(len(asd), complex)))
        first = round((self.time + offset) * RATE) - len(clip) // 2
        taper = signal.windows.tukey(len(clip), 0.1)
        window, change = slice(first, first + len(clip)), np.zeros(len(white))
        change[window] = clip * taper - white[window] * (1 - np.sqrt(1 - taper**2))
        self.glitch[row] = fft.irfft(fft.rfft(change) * asd)


def create_trial(noise_file: Path | None, detectors: Sequence[str], rng: np.random.Generator) -> Trial:
    """Draw noise from `noise_file` at a different time in each detector, or simulate it on design curves."""
    if noise_file is None:
        curves = [DESIGN_CURVES[2 if name == "V1" else 0] for name in detectors]
        power = np.array(
            [psd.from_string(name, len(FREQUENCIES), 1 / SECONDS, 10).numpy() for name in curves]
        )
        noise = fft.irfft(
            fft.rfft(rng.standard_normal((len(curves), SECONDS * RATE))) * np.sqrt(power * RATE / 2)
        )
        asd = np.sqrt(np.where(power > 0, power, power.max()))
    else:
        noise, asd = map(
            np.array, zip(*(_draw_recorded_noise(noise_file, name, rng) for name in detectors), strict=True)
        )
    return Trial(
        detectors,
        noise,
        asd,
        rng.uniform(*MERGER_TIME_RANGE_SECONDS),
        np.zeros_like(noise),
        np.zeros_like(noise),
    )


def _draw_recorded_noise(
    path: Path, detector: str, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return a random interval of the file at `RATE`, and the ASD of the data around it."""
    strain_index = find_strain(path)
    spans = [span for span in strain_index.spans(detector) if abs(span) >= SECONDS]
    lengths = np.array([abs(span) - SECONDS + np.ptp(MERGER_TIME_RANGE_SECONDS) for span in spans])
    start, end = spans[rng.choice(len(spans), p=lengths / lengths.sum())]
    begin = start + rng.integers(int(end - start) - SECONDS + 1)
    strain = strain_index.read(detector, max(start, begin - SECONDS), min(end, begin + 2 * SECONDS))
    samples = signal.resample_poly(strain.samples, RATE, strain.rate, window=("kaiser", 14))
    highpassed = signal.sosfiltfilt(signal.butter(8, 10, "highpass", fs=RATE, output="sos"), samples)
    asd = estimate_asd(highpassed[RATE:-RATE], RATE)
    first = round((begin - strain.start) * RATE)
    return samples[first : first + SECONDS * RATE], np.interp(
        FREQUENCIES, np.linspace(0, RATE / 2, len(asd)), asd
    )
