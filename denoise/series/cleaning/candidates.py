"""The classical filters that `auto` blends. Each suits one class of signals."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import numpy as np

from denoise.series.dsp.blending import BAND_CENTERS, blend_estimates
from denoise.series.dsp.shrinkage import Shrinkage, compute_wiener_gain, keep_above, keep_below

Weights = Mapping[str, Sequence[float]]
"""The weight in each band of each candidate that is used."""
STATIONARY_WEIGHTS: Weights = {"stationary wiener": [1.0] * BAND_CENTERS.size}
MIN_TRANSIENT_ENERGY = 100
"""In noise variances. Transients with less total energy are negligible."""


class _Filters:
    """The filters for one series, which share their pilot estimates."""

    def __init__(self, values: np.ndarray, shrinkage: Shrinkage) -> None:
        self.values, self.shrinkage = values, shrinkage
        self.thresholded: dict[str, np.ndarray] = {}

    def threshold_wavelets(self, wavelet: str) -> np.ndarray:
        if wavelet not in self.thresholded:
            self.thresholded[wavelet] = self.shrinkage.shrink_wavelets(self.values, wavelet, keep_above(3.5))
        return self.thresholded[wavelet]

    def filter_wavelets(self, wavelet: str) -> np.ndarray:
        return self.shrinkage.shrink_wavelets(
            self.values, wavelet, compute_wiener_gain, self.threshold_wavelets(wavelet)
        )

    def filter_stft(self, frame_length: int) -> np.ndarray:
        pilot = self.shrinkage.shrink_stft(self.values, frame_length, keep_above(2.5))
        return self.shrinkage.shrink_stft(self.values, frame_length, compute_wiener_gain, pilot)

    def filter_dct(self) -> np.ndarray:
        return self.shrinkage.shrink_dct(self.values)


CANDIDATES: dict[str, Callable[[_Filters], np.ndarray]] = {
    "haar threshold": partial(_Filters.threshold_wavelets, wavelet="haar"),
    "haar wiener": partial(_Filters.filter_wavelets, wavelet="haar"),
    "sym4 threshold": partial(_Filters.threshold_wavelets, wavelet="sym4"),
    "sym4 wiener": partial(_Filters.filter_wavelets, wavelet="sym4"),
    "spectrogram 128": partial(_Filters.filter_stft, frame_length=128),
    "spectrogram 512": partial(_Filters.filter_stft, frame_length=512),
    "spectrogram 2048": partial(_Filters.filter_stft, frame_length=2048),
    "stationary wiener": _Filters.filter_dct,
}
"""Checkpoints store these keys."""


def apply_candidates(names: Collection[str], values: np.ndarray, shrinkage: Shrinkage) -> np.ndarray:
    """Return the (names, samples) signal estimates of the named `CANDIDATES` for (samples,) `values`."""
    filters = _Filters(values, shrinkage)
    return np.array([CANDIDATES[name](filters) for name in names])


def blend_candidates(weights: Weights, values: np.ndarray, shrinkage: Shrinkage) -> np.ndarray:
    """Return the (samples,) sum of the candidates' estimates, weighted per band."""
    return blend_estimates(apply_candidates(weights, values, shrinkage), list(weights.values()))


def extract_outliers(residual: np.ndarray, shrinkage: Shrinkage) -> np.ndarray:
    """Return the pulses and tones in a (samples,) `residual` that exceed 5 to 6 sigma of the noise."""
    noise = shrinkage.shrink_wavelets(residual, "haar", keep_below(6))
    if residual.size >= 256:
        noise = shrinkage.shrink_stft(noise, 256, keep_below(5))
    return residual - noise


def has_transients(values: np.ndarray, shrinkage: Shrinkage, variance: float) -> bool:
    """Return whether `values` holds transients or broadband signal, relative to the noise `variance`."""
    min_energy = MIN_TRANSIENT_ENERGY * variance
    if np.sum(np.diff(shrinkage.shrink_dct(values)) ** 2) > min_energy:
        return True
    return bool(np.sum(extract_outliers(values, shrinkage) ** 2) > min_energy)
