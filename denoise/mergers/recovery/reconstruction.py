"""Time series of the inferred signal and glitches: at the input's rate and in its units, and whitened."""

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy import fft, signal

from denoise.mergers.dsp.tapers import compute_taper
from denoise.mergers.dsp.time_shift import compute_delay_phasors
from denoise.mergers.io.strain import Strain
from denoise.mergers.recovery.analysis import InferenceResult
from denoise.mergers.recovery.conditioning import ConditionedStrain, convert_to_series
from denoise.mergers.recovery.glitches import Glitch
from denoise.mergers.recovery.segment import BAND_HZ, SAMPLE_RATE_HZ, Segment
from denoise.runtime.extras import import_extra

WAVEFORM_DRAW_COUNT = 200
"""Posterior draws from which the mean and the credible band are computed."""
QUANTILES, BAND_INFLATION = (0.05, 0.95), 1.1
"""The credible band spans these quantiles, inflated by this factor. The sampler misses some modes of
precessing binaries: on injections, the uninflated band had a coverage of 85%."""
HIGHPASS_TRANSITION_HZ = (15.0, BAND_HZ[0])
"""Transition band of the high-pass on the signal and the glitch, below the analyzed band."""
MAX_FREQUENCY_HZ = 2048.0
"""Upper bound on the ringdown frequency of the binaries within the prior."""
GLITCH_MARGIN_SECONDS, GLITCH_TAPER_SECONDS = 0.1, 0.2
"""A glitch's window is 1 for four wavelet durations plus this margin, and then tapers to 0."""


@dataclass(frozen=True)
class Series:
    """A uniformly sampled time series, with `delta_t` in seconds."""

    values: np.ndarray
    start_time: float
    """GPS seconds."""
    delta_t: float
    name: str
    """Channel name, such as `H1:SIGNAL`."""

    @property
    def times(self) -> np.ndarray:
        """GPS time of each sample."""
        return self.start_time + np.arange(len(self.values)) * self.delta_t

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)

    def numpy(self) -> np.ndarray:
        """Return `values`, like the PyCBC method of this name."""
        return self.values

    def to_pycbc(self) -> Any:
        """Convert to a `pycbc.types.TimeSeries`."""
        from pycbc.types import TimeSeries

        return TimeSeries(self.values, delta_t=self.delta_t, epoch=self.start_time)

    def to_gwpy(self) -> Any:
        """Convert to a `gwpy.timeseries.TimeSeries`, which needs the `gwpy` extra."""
        timeseries = import_extra("gwpy.timeseries", "gwpy", "A GWpy series")
        return timeseries.TimeSeries(
            self.values, t0=self.start_time, dt=self.delta_t, name=self.name, copy=True
        )


@dataclass(frozen=True)
class DetectorReconstruction:
    """One detector's results. The signal is the posterior mean, and 0 if no merger is detected."""

    signal: Series
    glitch: Series
    cleaned: Series
    """The input minus `glitch`."""
    whitened_data: Series
    whitened_signal: Series
    whitened_lower: Series
    whitened_upper: Series
    """With `whitened_lower`, the pointwise 90% credible band of the signal."""
    whitened_glitch: Series
    asd: np.ndarray
    """From 0 Hz, in the input's units per √Hz."""
    delta_f: float
    band: tuple[float, float]
    """Frequency range of the whitened series in Hz."""

    @property
    def series(self) -> dict[str, Series]:
        """All time series, by field name."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, Series)}

    @property
    def whitened_residual(self) -> np.ndarray:
        """The whitened data minus the signal and the glitch."""
        return self.whitened_data.values - self.whitened_signal.values - self.whitened_glitch.values


def reconstruct_detectors(
    inference: InferenceResult,
    conditioned: list[ConditionedStrain],
    strains: list[Strain],
    rng: np.random.Generator,
) -> dict[str, DetectorReconstruction]:
    """Reconstruct the signal and the glitches, by detector name.

    Args:
        inference: The posterior and the glitch fits.
        conditioned: Each detector's conditioned data.
        strains: Each detector's input, in the same order, which sets the span, rate and units of the output.
    """
    segment = inference.segment
    frequencies = (
        np.arange(round(HIGHPASS_TRANSITION_HZ[0] * segment.seconds), MAX_FREQUENCY_HZ * segment.seconds)
        / segment.seconds
    )
    in_band = slice(*np.searchsorted(frequencies, BAND_HZ))
    draws = np.zeros((1, len(conditioned), len(frequencies)), np.complex64)
    if inference.posterior is not None:
        premerger_seconds = inference.posterior.to_proposal().time
        draws = inference.posterior.generate_spectra(
            inference.posterior.resample(WAVEFORM_DRAW_COUNT, rng), frequencies, premerger_seconds
        )

    reconstructions = {}
    for row, (detector_data, strain) in enumerate(zip(conditioned, strains, strict=True)):
        mean = draws[:, row].mean(0, dtype=complex)
        whitened = convert_to_series(
            draws[:, row, in_band] * segment.gain[row].astype(np.float32), segment.seconds
        )
        quantiles = np.quantile(whitened, QUANTILES, 0).astype(float)
        lower, upper = quantiles.mean(0) + BAND_INFLATION * (quantiles - quantiles.mean(0))
        residual = segment.data[row] - mean[in_band] * segment.gain[row]
        glitch_spectrum = _compute_glitch_spectrum(
            inference.glitches[row], residual, detector_data, segment, row, frequencies
        )
        glitch_window = _compute_glitch_window(inference.glitches[row], segment)
        whitened_glitch = convert_to_series(
            residual - inference.glitches[row].subtract_from(residual), segment.seconds
        )

        in_units = mean * detector_data.interpolate_spectrum(detector_data.response, frequencies)
        glitch = _resample_to_input(glitch_spectrum, frequencies, segment, strain, glitch_window)
        raw = {
            "signal": _resample_to_input(in_units, frequencies, segment, strain, np.ones(len(glitch_window))),
            "glitch": glitch,
            "cleaned": strain.samples - glitch,
        }
        whitened_arrays = {
            "whitened_data": detector_data.extract_whitened(segment.start, segment.seconds),
            "whitened_signal": whitened.mean(0, dtype=float),
            "whitened_lower": lower,
            "whitened_upper": upper,
            "whitened_glitch": whitened_glitch,
        }
        first, end = (
            max(0, round((time - segment.start) * SAMPLE_RATE_HZ)) for time in detector_data.valid_span
        )
        series = _build_series(raw, strain.detector, strain.start, strain.rate)
        whitened_arrays = {name: values[first:end] for name, values in whitened_arrays.items()}
        series |= _build_series(
            whitened_arrays, strain.detector, segment.start + first / SAMPLE_RATE_HZ, SAMPLE_RATE_HZ
        )
        reconstructions[strain.detector] = DetectorReconstruction(
            **series, asd=detector_data.asd, delta_f=detector_data.frequencies[1], band=detector_data.band
        )
    return reconstructions


def _build_series(arrays: dict[str, np.ndarray], detector: str, start: float, rate: int) -> dict[str, Series]:
    return {
        name: Series(values, start, 1 / rate, f"{detector}:{name.upper()}") for name, values in arrays.items()
    }


def _compute_glitch_spectrum(
    glitch: Glitch,
    residual: np.ndarray,
    detector_data: ConditionedStrain,
    segment: Segment,
    row: int,
    frequencies: np.ndarray,
) -> np.ndarray:
    """Return the glitch in input units per Hz, colored by the continuum ASD so that it does not ring at
    lines."""
    in_band = slice(*np.searchsorted(frequencies, BAND_HZ))
    total = np.zeros(len(frequencies), complex)
    for wavelet, amplitude in zip(glitch.wavelets, glitch.estimate_amplitudes(residual), strict=True):
        shape = wavelet.compute_spectrum(frequencies)
        total += amplitude * shape / max(np.linalg.norm(shape[in_band] * segment.line_gain[row]), 1e-12)
    low, high = detector_data.band
    corners = [low - (HIGHPASS_TRANSITION_HZ[1] - HIGHPASS_TRANSITION_HZ[0]), low, high, 1.02 * high]
    taper = compute_taper(frequencies, corners)
    coloring = detector_data.interpolate_spectrum(
        detector_data.continuum_asd, frequencies.clip(low, high)
    ) * np.sqrt(segment.seconds / 4)
    return total * taper * coloring


def _compute_glitch_window(glitch: Glitch, segment: Segment) -> np.ndarray:
    """Return a window at `SAMPLE_RATE_HZ` that is 1 around the wavelets and exactly 0 away from them."""
    time = np.arange(segment.seconds * SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ
    distance = np.full(len(time), np.inf)
    for wavelet in glitch.wavelets:
        distance = np.minimum(
            distance, np.abs(time - wavelet.time) - 4 * wavelet.duration - GLITCH_MARGIN_SECONDS
        )
    return compute_taper(distance, (GLITCH_TAPER_SECONDS, 0))


def _resample_to_input(
    spectrum: np.ndarray,
    frequencies: np.ndarray,
    segment: Segment,
    strain: Strain,
    window: np.ndarray,
) -> np.ndarray:
    """Convert a segment's `spectrum` to a series on the samples of `strain`, times `window` (at
    `SAMPLE_RATE_HZ`)."""
    first, size = math.ceil((segment.start - strain.start) * strain.rate), segment.seconds * strain.rate
    offset_seconds = strain.start - segment.start + first / strain.rate
    tapered = spectrum * compute_taper(frequencies, HIGHPASS_TRANSITION_HZ)
    padded = np.r_[
        np.zeros(round(frequencies[0] * segment.seconds)),
        tapered * compute_delay_phasors(frequencies, -offset_seconds),
    ]
    series_values = fft.irfft(padded[: size // 2], size) * strain.rate
    series_values *= np.interp(
        offset_seconds + np.arange(size) / strain.rate, np.arange(len(window)) / SAMPLE_RATE_HZ, window
    )
    series_values *= signal.windows.tukey(size, 2 * GLITCH_MARGIN_SECONDS / segment.seconds)
    output = np.zeros(len(strain.samples))
    output[max(0, first) : first + size] = series_values[max(0, -first) : len(output) - first]
    return output
