"""Detection of spectral lines, and fitting of a line whose amplitude and frequency drift.

Frequencies are in cycles per sample.
"""

import numpy as np
from scipy import fft, ndimage

from denoise.series.dsp.shrinkage import compute_excess_gain
from denoise.series.dsp.spectra import TINY, alias_frequency, compute_periodogram

MIN_PROMINENCE = 12.0
"""The ratio of a three-bin mean to the continuum. Noise exceeds it with a probability below 1e-6."""
CONTINUUM_BINS = 61
MIN_CYCLES = 30
"""With fewer cycles in the series, a line cannot be distinguished from a broad peak."""
MAX_LINES = 40
MAX_DRIFT_FRACTION = 0.006
"""The fraction of its frequency by which a line may drift: 0.3 Hz for 50 Hz mains."""


def find_lines(values: np.ndarray) -> list[float]:
    """Return the frequencies of the narrow lines in (samples,) `values`, strongest first."""
    if values.size < 4 * MIN_CYCLES:
        return []
    length = fft.next_fast_len(values.size, real=True)
    power = compute_periodogram(values, length)
    peaks = np.convolve(power, np.ones(3) / 3, "same")
    # On a slope, the higher side sets the continuum.
    medians = ndimage.median_filter(power, CONTINUUM_BINS, mode="mirror") / np.log(2)
    continuum = ndimage.maximum_filter1d(medians, CONTINUUM_BINS // 2, mode="mirror")
    lines, threshold = list[float](), np.maximum(MIN_PROMINENCE * continuum, 1e-12 * peaks.max())
    bins = np.flatnonzero((peaks == ndimage.maximum_filter1d(peaks, 3)) & (peaks > threshold))
    for peak in bins[np.argsort(-peaks[bins])]:
        is_distinct = all(abs(peak / length - known) > _get_half_bandwidth(known, length) for known in lines)
        if peak >= MIN_CYCLES and is_distinct and len(lines) < MAX_LINES:
            lines.append(float(peak / length))
    return lines


def fit_line(values: np.ndarray, frequency: float) -> np.ndarray:
    """Return the (samples,) waveform of the line near `frequency`: its excess over the adjacent spectrum."""
    half_bandwidth = _get_half_bandwidth(frequency, values.size)
    length = fft.next_fast_len(4 * values.size, real=True)
    # At the exact frequency a stable line has a constant envelope, which avoids edge effects.
    power = compute_periodogram(values, length)
    low = max(1, int((frequency - half_bandwidth) * length))
    peak = low + int(power[low : int((frequency + half_bandwidth) * length) + 1].argmax())
    carrier = np.exp(2j * np.pi * peak / length * np.arange(values.size))
    envelope = _demodulate(values, carrier, half_bandwidth)
    phase_step = np.angle(np.vdot(envelope[:-1], envelope[1:]))
    carrier *= np.exp(1j * phase_step * np.arange(values.size))
    # At the Nyquist frequency the envelope holds the line's mirror image too.
    factor = 1 if 1 - 2 * peak / length < half_bandwidth else 2
    waveform = factor * (_demodulate(values, carrier, half_bandwidth) * carrier).real
    return waveform + factor * (_demodulate(values - waveform, carrier, half_bandwidth) * carrier).real


def list_harmonics(frequency: float) -> list[float]:
    """Return the aliased frequencies of the line at `frequency` and of its harmonics."""
    count = int(np.clip(0.5 / frequency, 7, MAX_LINES))
    folded = alias_frequency(frequency * np.arange(1, count + 1))
    return [line for line in dict.fromkeys(folded.round(9).tolist()) if line > MAX_DRIFT_FRACTION * frequency]


def _get_half_bandwidth(frequency: float, size: int) -> float:
    return max(MAX_DRIFT_FRACTION * frequency, 4 / size)


def _demodulate(values: np.ndarray, carrier: np.ndarray, half_bandwidth: float) -> np.ndarray:
    """Return the complex envelope of `carrier`, Wiener-filtered against the noise beyond `half_bandwidth`."""
    coefficients = fft.dct(values * carrier.conj(), norm="ortho")
    count = min(int(2 * half_bandwidth * values.size) + 1, values.size // 4)
    power = np.abs(coefficients[: 3 * count + 32]) ** 2
    noise = np.median(power[count:]) / np.log(2) + TINY
    return fft.idct(
        coefficients[:count] * compute_excess_gain(power[:count] / noise, 2, (1, 5, 21)),
        n=values.size,
        norm="ortho",
    )
