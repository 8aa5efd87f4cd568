"""The classical filters and their parameter grids.

Each filter maps (samples,) values to the same shape. Frequencies are in cycles per sample. Checkpoints store
the keys of `FILTERS` and the names of the filters' parameters.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pywt
from scipy import fft, signal

from denoise.series.dsp.wavelets import generate_detail_responses

Filter = Callable[[np.ndarray], np.ndarray]
WAVELET_LEVELS = 9
LEVEL_1B_CUTOFF_HZ = 0.035


def filter_butterworth(values: np.ndarray, cutoff: float, order: int) -> np.ndarray:
    """Apply a Butterworth low-pass of `order` forward and backward, which gives zero phase."""
    sections = signal.butter(order, 2 * cutoff, output="sos")
    return signal.sosfiltfilt(sections, values, padtype="even", padlen=min(values.size - 1, int(3 / cutoff)))


def smooth_kalman(values: np.ndarray, cutoff: float, order: int) -> np.ndarray:
    """Apply the Kalman smoother of a random walk (`order` 1) or its integral (2) in white noise.

    This is the steady state in closed form, with the variance ratio that halves the gain at `cutoff`.
    """
    frequency_ratio = np.sin(np.pi * np.arange(values.size) / (2 * values.size)) / np.sin(np.pi * cutoff)
    return fft.idct(fft.dct(values) / (1 + frequency_ratio ** (2 * order)))


def filter_level_1b(values: np.ndarray, rate: float) -> np.ndarray:
    """Apply a 140 s FIR low-pass at 35 mHz, similar to GRACE Level-1B's. `rate` is in Hz."""
    half = round(70 * rate)
    taps = signal.firwin(2 * half + 1, LEVEL_1B_CUTOFF_HZ, window=("kaiser", 10), fs=rate)
    mean = values.mean()
    return mean + signal.oaconvolve(np.pad(values - mean, half, "symmetric"), taps, "valid")


def compute_detail_stds(noise: np.ndarray, wavelet: str) -> np.ndarray:
    """Return the standard deviation of each wavelet level of (samples,) `noise`, coarse to fine."""
    padded = _pad_for_wavelets(noise)
    spectrum, levels = fft.rfft(padded), generate_detail_responses(wavelet, padded.size, WAVELET_LEVELS)
    return np.array([fft.irfft(spectrum * response).std() for response in levels])[::-1]


def threshold_wavelets(values: np.ndarray, wavelet: str, mode: str, thresholds: list[float]) -> np.ndarray:
    """Apply translation-invariant wavelet thresholding.

    Args:
        wavelet: A PyWavelets name.
        mode: A mode of `pywt.threshold`.
        thresholds: One per level, coarse to fine, in the unit of `values`.
    """
    padded = _pad_for_wavelets(values)
    spectrum, levels = fft.rfft(padded), generate_detail_responses(wavelet, padded.size, WAVELET_LEVELS)
    result = spectrum.copy()
    for response, threshold in zip(levels, thresholds[::-1], strict=True):
        detail = fft.irfft(spectrum * response)
        with np.errstate(divide="ignore", invalid="ignore"):
            thresholded = np.nan_to_num(pywt.threshold(detail, threshold, mode))
        result += fft.rfft(thresholded - detail) * response.conj()
    return fft.irfft(result)[2 ** (WAVELET_LEVELS + 1) :][: values.size]


def _pad_for_wavelets(values: np.ndarray) -> np.ndarray:
    block = 2**WAVELET_LEVELS
    return np.pad(values, (2 * block, 2 * block + -values.size % block), "symmetric")


def fold_at_period(values: np.ndarray, period: float, harmonics: int) -> np.ndarray:
    """Return the least-squares Fourier series of `values`. `period` is in samples and may be fractional."""
    step, inverse_step = np.exp(2j * np.pi / period), np.exp(-2j * np.pi / period)
    fit = np.full(values.size, values.mean())
    for _ in range(2):  # the second pass removes the leakage of an incomplete last cycle
        residual = values - fit
        amplitudes = signal.czt(residual, harmonics + 1, inverse_step) * 2 / values.size
        amplitudes[0] /= 2
        fit += signal.czt(amplitudes, values.size, step).real
    return fit


FILTERS: dict[str, Callable[..., np.ndarray]] = {
    "butterworth": filter_butterworth,
    "wavelet": threshold_wavelets,
    "kalman": smooth_kalman,
    "fold": fold_at_period,
    "lowpass": filter_level_1b,
}


def generate_filter_grid(name: str, noise: np.ndarray, period: float | None = None) -> Iterator[partial]:
    """Yield the filter `name` with each parameter set of its grid.

    Args:
        noise: A (samples,) realization of the noise, which scales the wavelet thresholds.
        period: In samples. Only folding needs it.
    """
    if name in ("butterworth", "kalman"):
        for order in (2, 6) if name == "butterworth" else (1, 2):
            for cutoff in np.geomspace(5e-4, 0.48, 40):
                yield partial(FILTERS[name], cutoff=float(cutoff), order=order)
    elif name == "wavelet":
        for wavelet in ("haar", "db2", "sym8"):
            deviations = compute_detail_stds(noise, wavelet)
            for mode, factors in ("hard", (2.5, 3, 3.5, 4)), ("garrote", (1.5, 2, 2.5, 3)):
                for factor in factors:
                    thresholds = (factor * deviations).tolist()
                    yield partial(threshold_wavelets, wavelet=wavelet, mode=mode, thresholds=thresholds)
    elif period:
        max_harmonics = max(1, int(np.ceil(period / 2)) - 1)
        for harmonics in np.unique(np.geomspace(1, max_harmonics, 30).round().astype(int)):
            yield partial(fold_at_period, period=period, harmonics=int(harmonics))
