"""Detection of tones and of cycles with several harmonics. Frequencies are in cycles per sample."""

import numpy as np
import pywt
from scipy import fft, signal

from denoise.series.dsp.folding import (
    MIN_PROMINENCE,
    PeriodicComponent,
    estimate_continuum,
    estimate_line_phase,
    fit_cycle,
)
from denoise.series.dsp.spectra import TINY, estimate_robust_std

MIN_CYCLES = 5
MAX_COMPONENTS, MAX_FAILURES = 24, 3
SIDEBAND_BINS, NEIGHBOR_BINS = 10, 300
"""Lines within the first distance are reported as one. Within the second, their fits interfere."""


def fit_periodic_components(
    values: np.ndarray, period: float | None = None
) -> tuple[np.ndarray, list[PeriodicComponent]]:
    """Fit the tones and cycles of a series, strongest first.

    Args:
        values: The series, (samples,).
        period: A known period in samples, which is fitted first.

    Returns:
        The (samples,) sum of the fitted components, and a description of each.
    """
    residual, cycles, tones = (
        values - values.mean(),
        list[PeriodicComponent](),
        list[tuple[PeriodicComponent, np.ndarray]](),
    )
    is_excluded = np.arange(values.size // 2 + 1) < MIN_CYCLES
    is_excluded[-MIN_CYCLES:] = True
    known_frequency = 1 / period if period and 2 < period <= values.size / 2 else None
    failure_count = 0
    for _ in range(MAX_COMPONENTS if values.size >= 128 else 0):
        power = _compute_hann_periodogram(residual)
        prominence = np.where(is_excluded, 0, power / estimate_continuum(power))
        if known_frequency:
            phase, is_pure, known_frequency = known_frequency * np.arange(values.size), False, None
        elif prominence.max() > MIN_PROMINENCE:
            is_prominent = prominence > np.clip(prominence.max() / 10, MIN_PROMINENCE, 100)
            peak = int(np.where(is_prominent, power, 0).argmax())
            # With little noise, even rounding errors are prominent.
            prominence[power < 1e-4 * power[peak]] = 0
            phase, is_stable = estimate_line_phase(residual, peak)
            number = _find_harmonic_number(peak, prominence)
            is_pure = is_stable and number == 1 and not _has_overtones(phase[-1], prominence)
            phase /= number
            is_excluded[peak] = True
        else:
            break
        waveform, component = fit_cycle(residual, phase, is_pure)
        if component.harmonics and (is_pure or _increases_sparsity(residual, waveform)):
            residual -= waveform
            if is_pure:
                tones.append((component, waveform))
                _refit_neighbors(residual, tones)
            else:
                cycles.append(component)
        elif (failure_count := failure_count + 1) == MAX_FAILURES:
            break
    distinct = list[PeriodicComponent]()
    for component in cycles + [component for component, _ in tones]:
        if all(
            abs(component.frequency - known.frequency) * values.size > SIDEBAND_BINS for known in distinct
        ):
            distinct.append(component)
    return values - values.mean() - residual, distinct


def _refit_neighbors(residual: np.ndarray, tones: list[tuple[PeriodicComponent, np.ndarray]]) -> None:
    """Refit the last tone and its neighbors in place, because each has leaked into the others' fits."""
    newest = tones[-1][0].frequency
    neighbors = [
        i
        for i, (component, _) in enumerate(tones)
        if abs(component.frequency - newest) * residual.size < NEIGHBOR_BINS
    ]
    for i in 2 * neighbors if 1 < len(neighbors) <= 4 else []:
        component, waveform = tones[i]
        residual += waveform
        waveform, component = fit_cycle(
            residual, component.frequency * np.arange(residual.size), is_pure=True
        )
        residual -= waveform
        tones[i] = component, waveform


def _increases_sparsity(values: np.ndarray, waveform: np.ndarray) -> bool:
    """Return whether subtracting `waveform` makes `values` sparser in wavelets. Irregular beats fail."""
    before, after = (
        pywt.wavedec(series, "sym4", "periodization")[1:] for series in (values, values - waveform)
    )
    costs = np.zeros(2)
    for pair in zip(before, after, strict=True):
        scale = 3 * min(map(estimate_robust_std, pair)) + TINY
        costs += np.log1p((np.array(pair) / scale) ** 2).sum(axis=1)
    return bool(costs[1] < costs[0])


def _compute_hann_periodogram(values: np.ndarray) -> np.ndarray:
    window = signal.windows.hann(values.size, sym=False)
    return np.abs(fft.rfft(values * window)) ** 2 / (window @ window)


def _find_harmonic_number(peak: int, prominence: np.ndarray) -> int:
    """Return the ratio of the line in bin `peak` to the lowest line that divides its frequency."""
    for number in range(min(16, peak // MIN_CYCLES), 1, -1):
        below = round(peak / number)
        if prominence[below - 1 : below + 2].max() > MIN_PROMINENCE:
            return number
    return 1


def _has_overtones(cycles: float, prominence: np.ndarray) -> bool:
    """Return whether the line at the fractional bin `cycles` has a harmonic of order 2 to 5."""
    bins = np.round(cycles * np.arange(2, 6)).astype(int)
    return any(prominence[index - 1 : index + 2].max(initial=0) > MIN_PROMINENCE / 2 for index in bins)
