"""Fitting of one tone or cycle whose amplitude and phase may drift.

Frequencies are in cycles per sample, and phases in cycles.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, interpolate

from denoise.series.dsp.blending import PROBE_SCALE, estimate_sure
from denoise.series.dsp.dct import compute_dct, get_dct_frequencies, invert_dct
from denoise.series.dsp.shrinkage import Shrinkage, compute_excess_gain, compute_wiener_gain, keep_above
from denoise.series.dsp.spectra import TINY, NoiseSpectrum, alias_frequency

MIN_PROMINENCE = 22
"""The ratio of a line's power to the continuum. Gaussian noise exceeds it in one bin of 4e9."""
MAX_HARMONICS, MAX_NODES, MAX_ITERATIONS = 8192, 1024, 10
MAX_SMOOTH_HARMONICS = 16
"""A cycle with more harmonics may be sparser in wavelets."""


@dataclass(frozen=True)
class PeriodicComponent:
    """One tone or cycle."""

    frequency: float
    harmonics: int
    """The number of harmonics above the noise; 1 for a tone."""


def estimate_continuum(power: np.ndarray) -> np.ndarray:
    """Return the running median of the (bins,) periodogram `power`, scaled to estimate its mean."""
    centers, medians, center = [], [], 0
    while center < power.size:
        half_width = min(8 + center // 2, 400)
        centers.append(center)
        medians.append(np.median(power[max(1, center - half_width) : center + half_width]))
        center += half_width // 2
    return np.interp(np.arange(power.size), centers, medians) / np.log(2) + TINY


def estimate_line_phase(values: np.ndarray, peak: int) -> tuple[np.ndarray, bool]:
    """Return the (samples,) phase of the line in bin `peak`, and whether its frequency is constant."""
    size, time = values.size, np.arange(values.size)
    carrier = peak / size * time
    node_count = min(peak, size // 2 - peak, MAX_NODES)
    envelope = _decimate(_apply_highpass(values, peak / size / 2) * np.exp(-2j * np.pi * carrier), node_count)
    power, offsets = (
        np.abs(fft.fft(envelope, 32 * node_count)) ** 2,
        fft.fftfreq(32 * node_count, 1 / node_count),
    )
    best = np.where(np.abs(offsets) <= 1, power, 0).argmax()
    excess = (power - np.median(power) / np.log(2))[np.abs(offsets) <= 10].sum() / 32
    if power[best] > 0.4 * excess:
        return carrier + offsets[best] / size * time, True
    phase_offset = np.unwrap(np.angle(_fit_spline(envelope, size))) / (2 * np.pi)
    return carrier + phase_offset, False


def fit_cycle(values: np.ndarray, phase: np.ndarray, is_pure: bool) -> tuple[np.ndarray, PeriodicComponent]:
    """Fit `amplitude(t) * shape(phase(t))`, alternating between folding and Gauss-Newton steps.

    Args:
        values: The series, (samples,).
        phase: The initial phase, (samples,).
        is_pure: Fit a sinusoid of constant amplitude and frequency, which cannot absorb adjacent tones.

    Returns:
        The (samples,) waveform and its description, which has no harmonics if the fit failed.
    """
    sample_count = values.size
    frequency = (phase[-1] - phase[0]) / (sample_count - 1)
    if not 2 / sample_count <= frequency < 0.5:
        return np.zeros(sample_count), PeriodicComponent(frequency, 0)
    node_count = int(min(frequency * sample_count, MAX_NODES))
    # Sharp edges put harmonics beyond the Nyquist frequency, and a fractional period reveals them.
    max_harmonics = int(min(4 / frequency, MAX_HARMONICS, sample_count / 8))
    amplitude, waveform, coefficients = np.ones(sample_count), np.zeros(sample_count), np.zeros(1, complex)
    for iteration in range(MAX_ITERATIONS + 1):
        grid = _PhaseGrid(phase, 1 if is_pure else max_harmonics)
        coefficients = np.pad(coefficients, (0, grid.harmonics))[: grid.harmonics]
        for _ in range(2 if iteration == 0 else 1):
            residual = _apply_highpass(values - amplitude * grid.unfold(coefficients), frequency / 2)
            measured = coefficients + grid.fold(residual * amplitude) / np.mean(amplitude**2)
            noise = _estimate_harmonic_noise(residual, frequency, grid.harmonics) / np.sum(amplitude**2)
            ratio, gain = np.abs(measured) ** 2 / noise, np.zeros(grid.harmonics)
            for parity in (0, 1):  # symmetric waves lack their even harmonics
                gain[parity::2] = compute_excess_gain(ratio[parity::2], 2, (1, 9, 41, 161))
            gain[_count_harmonics_before_gap(gain) :] = 0
            coefficients = measured * gain
        if iteration >= MAX_ITERATIONS // 2 and np.count_nonzero(gain) > MAX_SMOOTH_HARMONICS:
            coefficients = _shrink_cycle(measured, gain, noise)
        shape, previous = grid.unfold(coefficients), waveform
        waveform, significant = amplitude * shape, np.flatnonzero(gain * ratio > MIN_PROMINENCE) + 1
        # High harmonics are added gradually, because phase errors attenuate them.
        harmonic_limit = (np.abs(coefficients).argmax() + 1) * 2 ** (iteration + 1)
        reference = coefficients * (np.arange(grid.harmonics) < harmonic_limit)
        change = np.mean((waveform - previous) ** 2)
        has_converged = np.array_equal(reference, coefficients) and change < 4 * np.median(noise)
        may_stop = significant.size <= MAX_SMOOTH_HARMONICS or iteration > MAX_ITERATIONS // 2
        if iteration == MAX_ITERATIONS or not coefficients.any() or (has_converged and may_stop):
            break
        residual = _apply_highpass(values - waveform, frequency / 2)
        derivative = 2j * np.pi * np.arange(1, grid.harmonics + 1) * reference
        step = _solve_correction(residual, amplitude, grid, derivative, noise, node_count)
        curvature = phase - np.linspace(phase[0], phase[-1], sample_count)
        smoothed = _fit_spline(step + _sample_at_nodes(curvature, node_count), sample_count, is_pure)
        phase = phase + smoothed - curvature
        if not is_pure:
            step = _solve_correction(residual, np.ones(sample_count), grid, reference, noise, node_count)
            amplitude = _fit_spline(step + _sample_at_nodes(amplitude, node_count), sample_count)
    lowest = max(1, np.gcd.reduce(significant))
    frequency = float(lowest * (phase[-1] - phase[0]) / (sample_count - 1))
    return waveform, PeriodicComponent(frequency, significant.size or int(coefficients.any()))


def _shrink_cycle(measured: np.ndarray, gain: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return the harmonics after wavelet shrinkage or after `gain`, whichever has the lower SURE."""
    points = 2 * measured.size + 2
    spectrum = NoiseSpectrum((np.arange(1, measured.size + 1) / points).tolist(), (noise * points).tolist())

    def apply_shrinkage(cycle: np.ndarray, wavelet: str | None) -> np.ndarray:
        if wavelet is None:
            return fft.irfft(fft.rfft(cycle) * np.pad(gain, 1))
        cycles, shrinkage = np.tile(cycle, 3), Shrinkage(spectrum)
        pilot = shrinkage.shrink_wavelets(cycles, wavelet, keep_above(3.5))
        return shrinkage.shrink_wavelets(cycles, wavelet, compute_wiener_gain, pilot)[points:-points]

    noisy, probe = (
        fft.irfft(np.pad(measured, 1), norm="forward"),
        spectrum.generate_noise(np.random.default_rng(0), points),
    )
    options = [
        (apply_shrinkage(noisy, name), apply_shrinkage(noisy + PROBE_SCALE * probe, name))
        for name in (None, "haar", "db2", "sym4")
    ]
    best, _ = min(options, key=lambda option: estimate_sure(noisy, option[0], probe, option[1]))
    return fft.rfft(best, norm="forward")[1:-1]


def _count_harmonics_before_gap(gain: np.ndarray) -> int:
    """A line after a long run of absent harmonics belongs to another tone."""
    numbers = np.flatnonzero(gain) + 1
    gaps = np.flatnonzero(numbers[1:] > 2 * numbers[:-1] + 3)
    return int(numbers[gaps[0]]) if gaps.size else gain.size


def _solve_correction(
    residual: np.ndarray,
    amplitude: np.ndarray,
    grid: _PhaseGrid,
    change: np.ndarray,
    noise: np.ndarray,
    node_count: int,
) -> np.ndarray:
    """Return the least-squares coefficient at each node of the waveform with the harmonics `change`."""
    information = 2 * np.sum(np.abs(change) ** 2 / noise)
    strength = np.maximum(_sample_at_nodes(amplitude, node_count) ** 2, 0.25 * np.mean(amplitude**2))
    return _decimate(residual * amplitude * grid.unfold(change / noise), node_count) / (
        information * strength
    )


class _PhaseGrid:
    """Fourier series in a non-uniform phase, by linear interpolation on an oversampled grid."""

    def __init__(self, phase: np.ndarray, requested_harmonics: int) -> None:
        self.points = max(4096, 2 ** int(np.ceil(np.log2(16 * requested_harmonics))))
        position = (phase - np.floor(phase)) * self.points
        self.grid_index = np.minimum(position.astype(int), self.points - 1)
        self.fraction = position - self.grid_index
        self.harmonics = 2 * requested_harmonics
        aliased = np.flatnonzero(np.abs(self.fold(np.ones(phase.size))) > 0.2)
        self.harmonics = max(1, int(aliased[0]) // 2) if aliased.size else requested_harmonics

    def fold(self, values: np.ndarray) -> np.ndarray:
        """Return the mean of `values * exp(-2 pi i k phase)` for k from 1 to `harmonics`."""
        upper = np.bincount(self.grid_index, values * self.fraction, self.points)
        sums = np.bincount(self.grid_index, values, self.points) - upper + np.roll(upper, 1)
        return fft.rfft(sums)[1 : self.harmonics + 1] / values.size

    def unfold(self, harmonics: np.ndarray) -> np.ndarray:
        """Return the (samples,) real waveform with the complex coefficients `harmonics`."""
        cycle = fft.irfft(np.concatenate([[0], harmonics]), self.points, norm="forward")
        return cycle[self.grid_index] + self.fraction * (np.roll(cycle, -1) - cycle)[self.grid_index]


def _estimate_harmonic_noise(residual: np.ndarray, frequency: float, harmonics: int) -> np.ndarray:
    length = fft.prev_fast_len(residual.size, real=True)
    # Folding applies no window, so leakage from other tones must count as noise.
    density = estimate_continuum(np.abs(fft.rfft(residual[:length])) ** 2 / length)
    aliases = alias_frequency(frequency * np.arange(1, harmonics + 1))
    # The residual is high-passed, so it has no information below the fundamental.
    return np.interp(np.maximum(aliases, frequency) * length, np.arange(density.size), density)


def _apply_highpass(values: np.ndarray, frequency: float) -> np.ndarray:
    coefficients = compute_dct(values)
    return invert_dct(coefficients * (get_dct_frequencies(coefficients) >= frequency), values.size)


def _decimate(values: np.ndarray, node_count: int) -> np.ndarray:
    """Return an ideal low-pass of `values` at the centers of `node_count` blocks. White noise stays white."""
    edges = np.linspace(0, values.size, 16 * node_count + 1)
    means = np.diff(np.interp(edges, np.arange(values.size + 1), np.append(0, values.cumsum())))
    return fft.idct(fft.dct(means / edges[1], norm="forward")[:node_count], norm="forward")


def _sample_at_nodes(curve: np.ndarray, node_count: int) -> np.ndarray:
    return curve[((np.arange(node_count) + 0.5) * curve.size / node_count).astype(int)]


def _fit_spline(points: np.ndarray, size: int, is_linear: bool = False) -> np.ndarray:
    """Return the line or cubic spline through uniform `points` that minimizes an information criterion."""
    node_count = points.size
    positions = (np.arange(node_count) + 0.5) / node_count
    interval_counts = np.unique(np.round(1.4 ** np.arange(20)).astype(int))
    candidates = [(1, 1)] + [
        (3, count) for count in interval_counts if not is_linear and count + 3 <= node_count / 2
    ]
    parts = np.column_stack([points.real, points.imag]) if np.iscomplexobj(points) else points[:, None]

    def fit_candidate(degree: int, count: int) -> tuple[float, interpolate.BSpline]:
        knots = np.pad(np.linspace(0, 1, count + 1), degree, "edge")
        spline = interpolate.make_lsq_spline(positions, parts, knots, degree)
        parameter_count, error = count + degree, np.sum((spline(positions) - parts) ** 2)
        penalty = 3 * parameter_count * node_count / max(node_count - parameter_count, 1) + (degree > 1) * 6
        return node_count * np.log(error + TINY) + penalty, spline

    spline = min((fit_candidate(*form) for form in candidates), key=lambda fit: fit[0])[1]
    curve = spline((np.arange(size) + 0.5) / size)
    return curve @ [1, 1j] if np.iscomplexobj(points) else curve[:, 0]
