"""A channel's noise model: its estimation from a noise sample or the series, and subtraction of its
components."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from denoise.series.cleaning.channel import TrainingSet
from denoise.series.dsp.background import (
    estimate_background_psd,
    extract_drift_psd,
    fit_trend,
    rescale_noise_psd,
)
from denoise.series.dsp.lines import find_lines, fit_line, list_harmonics
from denoise.series.dsp.minimum_statistics import StationaryLevels, estimate_stationary_levels
from denoise.series.dsp.noise_floor import MIN_SPECTROGRAM_SAMPLES, estimate_noise_floor
from denoise.series.dsp.spectra import TINY, NoiseSpectrum, estimate_psd
from denoise.series.dsp.spikes import Spikes, estimate_tail_height, find_spikes

ZERO_PSD = NoiseSpectrum((0.25,), (TINY,))
MIN_PSD_SAMPLES = 32
"""The shortest segment from which a PSD is estimated."""
MIN_ADAPT_SAMPLES, MAX_ADAPT_SAMPLES = 1024, 150_000
"""The range of the number of samples from which `adapt_to` measures the noise level."""
FLOOR_UNCERTAINTY, SAMPLE_UNCERTAINTY, BACKGROUND_UNCERTAINTY = 0.55, 0.45, 0.6
"""The uncertainty of the log PSD, for each way of estimating it."""
MIN_SPIKE_FRACTION = 0.02
"""Spikes with a smaller fraction of a noise sample's differenced variance are ordinary tails."""
MAX_NOISE_ONLY_RATIO = 1.2
"""The largest ratio of a series' variance to its floor's at which it counts as noise only."""
MAX_LINE_RATIO = 4.0
"""A line above this multiple of the noise sample's is signal. For a spike, the limit is half of it."""


@dataclass(frozen=True)
class NoiseModel:
    """Everything that counts as noise in a channel. Checkpoints store these fields.

    Attributes:
        spectrum: The PSD of the Gaussian part.
        doubt: The uncertainty of the log PSD, from 0 to 1.
        lines: The frequency in cycles per sample and the maximum rms of each noise line.
        spike_height: The height up to which spikes are noise.
        all_lines: Whether every detected line is noise.
        trend: Whether the slow trend is noise.
        from_sample: Whether the model comes from a noise sample.
    """

    spectrum: NoiseSpectrum = ZERO_PSD
    doubt: float = FLOOR_UNCERTAINTY
    lines: Sequence[Sequence[float]] = ()
    spike_height: float = 0.0
    all_lines: bool = False
    trend: bool = False
    from_sample: bool = False

    @staticmethod
    def from_dict(fields: dict[str, Any]) -> NoiseModel:
        """Invert `dataclasses.asdict`."""
        return replace(NoiseModel(**fields), spectrum=NoiseSpectrum(**fields["spectrum"]))

    def subtract_components(self, values: np.ndarray) -> Decomposition:
        """Subtract the noise spikes, trend and lines from (samples,) `values`."""
        spikes = find_spikes(values)
        is_noise = spikes.heights <= self.spike_height
        residual = values - spikes.select(is_noise).to_series(values.size)
        if self.trend:
            residual -= fit_trend(residual)
        removed, lines = [], [*self.lines]
        lines += [(frequency, math.inf) for frequency in find_lines(residual)] if self.all_lines else []
        for frequency, max_rms in lines:
            waveform = fit_line(residual, frequency)
            if waveform.any():
                residual -= waveform * min(1, (max_rms / (waveform.std() + TINY)) ** 2)
                removed.append(frequency)
        return Decomposition(residual, removed, int(is_noise.sum()), spikes.select(~is_noise))

    def adapt_to(self, values: np.ndarray) -> tuple[NoiseModel, StationaryLevels | None]:
        """Return this model rescaled to the (samples,) residual `values`, and their stationary levels."""
        if values.size < MIN_ADAPT_SAMPLES:
            return self, None
        first = max(0, values.size - MAX_ADAPT_SAMPLES) // 2
        levels = estimate_stationary_levels([values[first : first + MAX_ADAPT_SAMPLES]], self.spectrum)
        return replace(self, spectrum=rescale_noise_psd(self.spectrum, levels, self.from_sample)), levels


@dataclass(frozen=True)
class Decomposition:
    """The result of `NoiseModel.subtract_components`."""

    residual: np.ndarray
    removed_lines: list[float]
    removed_spikes: int
    kept_spikes: Spikes

    def estimate_fit_error(self, noise: NoiseSpectrum) -> float:
        """Return the MSE that fitting the lines and spikes adds, at two parameters each."""
        return (
            2
            * float(np.sum(noise(np.array([*self.removed_lines, *[0.25] * self.removed_spikes]))))
            / self.residual.size
        )


def find_noise_components(data: TrainingSet) -> NoiseModel:
    """Return a model without a PSD: the lines, spikes and trend from the sample, `remove` or heavy tails."""
    remove = data.remove
    lines = [(line, math.inf) for hertz in remove.lines for line in list_harmonics(hertz / (data.rate or 1))]
    if data.noise_reference:
        sample = data.noise_reference[0]
        spikes = find_spikes(sample)
        despiked = sample - spikes.to_series(sample.size)
        has_spikes = np.var(np.diff(sample - despiked)) > MIN_SPIKE_FRACTION * np.var(np.diff(sample))
        height = MAX_LINE_RATIO / 2 * float(spikes.heights.max()) if has_spikes else 0.0
        lines += [
            (line, MAX_LINE_RATIO * float(fit_line(despiked, line).std())) for line in find_lines(despiked)
        ]
    else:
        height = estimate_tail_height(find_spikes(data.segments[0]), data.segments[0].size)
    return NoiseModel(
        lines=lines,
        spike_height=math.inf if remove.spikes else height,
        all_lines=remove.tones or remove.background,
        trend=remove.drift,
        from_sample=bool(data.noise_reference),
    )


def add_noise_psd(
    noise: NoiseModel, data: TrainingSet, residuals: Sequence[np.ndarray], aperiodic: Sequence[np.ndarray]
) -> NoiseModel:
    """Return `noise` with the PSD of what `NoiseModel.subtract_components` leaves.

    Args:
        residuals: The segments after `subtract_components`.
        aperiodic: The same without their periodic components, or empty if they have none.
    """
    residuals, aperiodic = (
        [segment for segment in segments if segment.size >= MIN_PSD_SAMPLES]
        for segments in (residuals, aperiodic)
    )
    if data.noise_reference:
        sample = [
            replace(noise, trend=False).subtract_components(values).residual
            for values in data.noise_reference
        ]
        spectrum, psd_uncertainty = estimate_psd(sample), SAMPLE_UNCERTAINTY
    elif not residuals:
        return noise
    else:
        spectrum, psd_uncertainty = _estimate_floor(residuals, aperiodic), FLOOR_UNCERTAINTY
    if residuals and (data.remove.background or data.remove.drift):
        background = estimate_background_psd(residuals)
        spectrum = spectrum.take_maximum(
            background if data.remove.background else extract_drift_psd(background)
        )
        psd_uncertainty = BACKGROUND_UNCERTAINTY
    return replace(noise, spectrum=spectrum, doubt=psd_uncertainty)


def _estimate_floor(segments: Sequence[np.ndarray], aperiodic: Sequence[np.ndarray]) -> NoiseSpectrum:
    """The error of a poor periodic fit resembles noise, so the fit is used only if it leaves no signal."""
    if aperiodic:
        floor = estimate_noise_floor(aperiodic)
        size = aperiodic[0].size
        if aperiodic[0].var() < MAX_NOISE_ONLY_RATIO * floor.compute_variance(size):
            return floor
        if size < MIN_SPECTROGRAM_SAMPLES:  # too short to resolve both tones and transients
            return min(
                floor, estimate_noise_floor(segments), key=lambda spectrum: spectrum.compute_variance(size)
            )
    return estimate_noise_floor(segments)
