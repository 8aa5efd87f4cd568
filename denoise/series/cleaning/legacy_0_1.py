"""The model that release 0.1 saved for `auto` and `classical`, kept so that those checkpoints open."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
import pywt
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage, signal

from denoise.registry import Spec, build, register
from denoise.series.cleaning.candidates import (
    CANDIDATES,
    STATIONARY_WEIGHTS,
    Weights,
    apply_candidates,
    blend_candidates,
    extract_outliers,
    has_transients,
)
from denoise.series.cleaning.channel import ChannelCleaner, MethodSummary
from denoise.series.cleaning.refinement import FilteredSeries, refine_estimate
from denoise.series.dsp.blending import PROBE_SCALE, blend_estimates, optimize_blend_weights
from denoise.series.dsp.cycles import fit_periodic_components
from denoise.series.dsp.periodic_extension import extend_by_reflection
from denoise.series.dsp.shrinkage import Gain, Shrinkage, keep_above
from denoise.series.dsp.spectra import NoiseSpectrum, estimate_robust_std
from denoise.series.models.refiner import Refiner

# Stored checkpoints depend on every constant in this module.
FRAME_SAMPLES, LEVEL_FRAMES, MAX_STATIONARY_RATIO = 64, 31, 1.3


@dataclass(frozen=True)
class _LegacyNoise(NoiseSpectrum):
    usual_level: float = 1.0
    heavy_tails: bool = False
    fixed: bool = False

    def estimate_level(self, values: np.ndarray) -> np.ndarray:
        """Return the (samples,) envelope of the noise amplitude, relative to its PSD."""
        hop = FRAME_SAMPLES // 2
        if self.fixed or values.size < hop * LEVEL_FRAMES // 2:
            return np.ones(values.size)
        window, frequency = signal.windows.hann(FRAME_SAMPLES, sym=False), fft.rfftfreq(FRAME_SAMPLES)
        spectra = fft.rfft(sliding_window_view(np.diff(values), FRAME_SAMPLES)[::hop] * window)
        response = 2 * (window @ window - np.cos(2 * np.pi * frequency) * (window[1:] @ window[:-1]))
        frames = np.median((np.abs(spectra) ** 2 / response / self(frequency))[:, 4:-1], axis=1) / np.log(2)
        level = (
            np.sqrt(ndimage.median_filter(frames, LEVEL_FRAMES, mode="reflect")).clip(1e-6) / self.usual_level
        )
        low, middle, high = np.quantile(level, [0.01, 0.5, 0.99])
        if high < MAX_STATIONARY_RATIO * low and level.max() < MAX_STATIONARY_RATIO * middle:
            return np.full(values.size, 1.0 if abs(middle - 1) < 0.1 else middle)
        return np.interp(np.arange(values.size), hop * (1 + np.arange(level.size)), level)


@dataclass(frozen=True)
class _ModulatedShrinkage(Shrinkage):
    """Shrinkage for noise whose amplitude is multiplied by the (samples,) envelope `level`."""

    level: np.ndarray = field(kw_only=True)

    def shrink_wavelets(
        self, values: np.ndarray, wavelet: str, gain: Gain, pilot: np.ndarray | None = None
    ) -> np.ndarray:
        delays = ((pywt.Wavelet(wavelet).dec_len - 1) * (2**depth - 1) // 2 for depth in count(1))

        def compute_gain(ratio: np.ndarray) -> np.ndarray:
            return gain(ratio / np.roll(extend_by_reflection(self.level, ratio.size) ** 2, next(delays)))

        return super().shrink_wavelets(values, wavelet, compute_gain, pilot)

    def shrink_stft(
        self, values: np.ndarray, frame_length: int, gain: Gain, pilot: np.ndarray | None = None
    ) -> np.ndarray:
        weights = signal.windows.hann(frame_length, sym=False) ** 2
        power = self.split_frames(self.level**2, frame_length) @ weights / weights.sum()
        return super().shrink_stft(values, frame_length, lambda ratio: gain(ratio / power[:, None]), pilot)

    def shrink_dct(self, values: np.ndarray) -> np.ndarray:
        return Shrinkage(self.noise.multiply(lambda _: np.mean(self.level**2))).shrink_dct(values)


@register("auto_channel")
class LegacyChannel(ChannelCleaner):
    """Fits cycles, suppresses outliers, and applies a blend of filters and a refiner to the residual."""

    context = 16_384

    def __init__(
        self,
        summary: dict[str, Any],
        scale: float,
        noise: dict[str, Any],
        weights: Weights,
        period: float | None = None,
        refiner: Spec | None = None,
        trust: Sequence[float] = (),
    ) -> None:
        super().__init__()
        self.summary, self.noise = MethodSummary(**summary), _LegacyNoise(**noise)
        self.scale, self.weights, self.period, self.trust = scale, weights, period, np.array(trust)
        self.refiner: Refiner | None = build(refiner) if refiner else None

    def clean(self, values: np.ndarray, start: int) -> np.ndarray:
        if not self.weights:
            return values.copy()
        mean = values.mean()
        periodic, residual = self._separate_periodic((values - mean) / self.scale)
        level, weights = self.noise.estimate_level(residual), self.weights
        unaligned, aligned = (_ModulatedShrinkage(self.noise, first, level=level) for first in (0, start))
        variance = self.noise.deviation**2 * float(np.mean(level**2))
        if (
            weights == STATIONARY_WEIGHTS
            and values.size >= 256
            and has_transients(residual, unaligned, variance)
        ):
            weights = self._optimize_weights(residual, unaligned)
        estimate = blend_candidates(weights, residual, aligned)
        if self.refiner:
            refined = refine_estimate(
                self.refiner, FilteredSeries(residual, estimate, self.noise.deviation * level), start
            )
            estimate = blend_estimates(np.array([estimate, refined]), np.array([1 - self.trust, self.trust]))
        return mean + self.scale * (periodic + estimate + extract_outliers(residual - estimate, aligned))

    def _separate_periodic(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        periodic, components = fit_periodic_components(values, self.period)
        residual = values - periodic
        if self.noise.heavy_tails:
            level = self.noise.estimate_level(residual)
            despiked = _remove_spikes(residual, self.noise.deviation * level)
            for _ in range(3):
                despiked = _gaussianize(residual, self._estimate_pilot(despiked), level)
            residual = despiked
        if components:
            pilot = self._estimate_pilot(residual)
            if self.noise.heavy_tails or pilot.var() > 0.1 * residual.var():
                total = periodic + residual
                periodic, _ = fit_periodic_components(total - pilot, self.period)
                residual = total - periodic
        return periodic, residual

    def _estimate_pilot(self, values: np.ndarray) -> np.ndarray:
        shrinkage = _ModulatedShrinkage(self.noise, level=self.noise.estimate_level(values))
        pilots = [shrinkage.shrink_wavelets(values, name, keep_above(3.8)) for name in ("haar", "sym4")]
        return np.mean(pilots, axis=0)

    def _optimize_weights(self, residual: np.ndarray, shrinkage: _ModulatedShrinkage) -> Weights:
        rng = np.random.default_rng(0)
        probes = np.array([shrinkage.level * self.noise.generate_noise(rng, residual.size) for _ in range(3)])
        plain, *probed = (
            apply_candidates(CANDIDATES, series, shrinkage)
            for series in [residual, *(residual + PROBE_SCALE * probes)]
        )
        rows = optimize_blend_weights(residual, plain, probes, np.array(probed))
        return {name: row.tolist() for name, row in zip(CANDIDATES, rows, strict=True) if row.any()}


def _remove_spikes(values: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    height = np.abs(values - _filter_median(values, 9)) / deviation
    height /= max(np.quantile(height, 0.75) / 1.12, 0.6)
    is_spike = height > 3
    neighbors = sliding_window_view(np.pad(height, 4), 9)[is_spike]
    is_spike[is_spike] = (neighbors > np.maximum(2.5, 0.3 * height[is_spike, None])).sum(axis=1) <= 2
    return np.where(is_spike, _filter_median(values, 5), values)


def _gaussianize(values: np.ndarray, pilot: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Return the pseudo-observations of an M-estimator with the Cauchy score function."""
    scale = level * max(estimate_robust_std((values - pilot) / level), 1e-30)
    standardized = (values - pilot) / scale
    is_wide = (np.abs(standardized) > 3) & (
        np.abs(values - _filter_median(values, 5)) < 0.5 * np.abs(values - pilot)
    )
    square = (standardized / 2.4) ** 2
    slope = np.mean((1 - square) / (1 + square) ** 2)
    return np.where(is_wide, values, pilot + scale * standardized / (1 + square) / slope)


def _filter_median(values: np.ndarray, width: int) -> np.ndarray:
    return ndimage.median_filter(values, width, mode="mirror")
