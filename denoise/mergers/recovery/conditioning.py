"""Conditioning of one detector's strain around an event: resampling, PSD estimation and whitening."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage, signal

from denoise.errors import DenoiseError
from denoise.mergers.dsp.band import SENSITIVE_BAND_HZ, compute_typical_asd, detect_band
from denoise.mergers.dsp.resampling import resample_spectrum
from denoise.mergers.dsp.spectrum import estimate_asd
from denoise.mergers.dsp.tapers import compute_taper
from denoise.mergers.dsp.time_shift import compute_delay_phasors
from denoise.mergers.dsp.validity import find_valid_samples
from denoise.mergers.dsp.whitening import compute_whitening_gain
from denoise.mergers.io.strain import Strain
from denoise.mergers.recovery.segment import (
    BAND_HZ,
    SAMPLE_RATE_HZ,
    Segment,
    get_band_bins,
    get_band_frequencies,
)

PSD_WINDOW_SECONDS = 64
"""Time on each side of the event from which the PSD is estimated."""
MIN_SEGMENT_SECONDS, MIN_SECONDS_BEFORE, MIN_SECONDS_AFTER = 6, 1.5, 1.0
"""Contiguous data that is required: in total, before the event and after it."""
TAPER_SECONDS, CORRUPTED_EDGE_SECONDS = 0.4, 0.6
"""Time at each end of the data that is tapered, and that is discarded after whitening."""
HIGHPASS_TRANSITION_HZ = (8.0, 14.0)
"""Transition band of the high-pass. Seismic noise below it would leak through any window."""
CONTINUUM_RELATIVE_WIDTH = 0.2
"""Width of the running median that estimates the continuum, as a fraction of the frequency."""
STRONG_LINE_RATIO, LINE_HALF_WIDTH_HZ = 4.0, 0.7
"""Lines this far above the continuum are widened to this half width. Their amplitudes vary, especially during
a glitch, and the adjacent bins hold a negligible part of a signal's SNR."""
ROLLOFF_RATIO = 0.5
"""Detector noise rises above its most sensitive band. A drop to this fraction indicates a low-pass filter."""
SEGMENT_TAPER_SECONDS = 0.05
"""Taper at each end of a `Segment`, which avoids a discontinuity in its FFT."""


@dataclass(frozen=True)
class ConditionedStrain:
    """One detector's whitened strain and noise spectrum."""

    detector: str
    origin: int
    """The GPS second of the first sample of `whitened`."""
    whitened: np.ndarray
    """At `SAMPLE_RATE_HZ`. Noise would have unit variance if its band reached from 0 to half that rate."""
    valid_span: tuple[float, float]
    """GPS seconds. `whitened` is 0 outside."""
    band: tuple[float, float]
    """Analyzed frequency range in Hz."""
    frequencies: np.ndarray
    asd: np.ndarray
    """At `frequencies`, in the input's units per √Hz."""
    continuum_asd: np.ndarray
    """`asd` without its spectral lines."""
    response: np.ndarray
    """Input units per unit of strain, at `frequencies`: 1, unless the input was scaled or whitened."""

    def interpolate_spectrum(self, values: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        """Interpolate `values`, such as `asd`, to other `frequencies` in Hz."""
        return np.interp(frequencies, self.frequencies, values)

    def extract_whitened(self, start: float, seconds: int) -> np.ndarray:
        """Return `seconds` of whitened samples from the GPS time `start`, which must fall on a sample."""
        first = round((start - self.origin) * SAMPLE_RATE_HZ)
        return self.whitened.take(first + np.arange(seconds * SAMPLE_RATE_HZ), mode="clip")


def condition_strain(raw: Strain, at: float) -> ConditionedStrain:
    """Resample and whiten the contiguous part of `raw` around the GPS time `at`.

    Raises:
        DenoiseError: If that part is too short or has no usable band.
    """
    detector, samples, start, rate = raw.detector, raw.samples, raw.start, raw.rate
    first, end = _find_contiguous_range(detector, samples, rate, round((at - start) * rate))
    start_time, end_time = start + first / rate, start + end / rate
    origin, scale = int(np.floor(start_time)), np.abs(samples[first:end]).max()
    seconds = fft.next_fast_len(int(np.ceil(end_time)) - origin + 1, real=True)
    fft_frequencies = fft.rfftfreq(seconds * SAMPLE_RATE_HZ, 1 / SAMPLE_RATE_HZ)

    strain = signal.detrend(samples[first:end] / scale)
    strain *= signal.windows.tukey(len(strain), 2 * TAPER_SECONDS * rate / len(strain))
    highpass = compute_taper(fft_frequencies, HIGHPASS_TRANSITION_HZ)
    phasors = compute_delay_phasors(fft_frequencies, start_time - origin, double=True)
    spectrum = resample_spectrum(strain, rate, SAMPLE_RATE_HZ, highpass * phasors)

    valid_span = start_time + CORRUPTED_EDGE_SECONDS, end_time - CORRUPTED_EDGE_SECONDS
    interior = slice(*(round((time - origin) * SAMPLE_RATE_HZ) for time in valid_span))
    segment_seconds = 4 if end_time - start_time > 24 else 2
    asd = estimate_asd(fft.irfft(spectrum)[interior], SAMPLE_RATE_HZ, segment_seconds) * scale
    frequencies = fft.rfftfreq(segment_seconds * SAMPLE_RATE_HZ, 1 / SAMPLE_RATE_HZ)
    continuum = _estimate_continuum(frequencies, asd)
    band, response = _detect_band_and_response(detector, frequencies, asd, continuum, rate)
    asd = _widen_lines(frequencies, asd, continuum)

    whitened = np.zeros(seconds * SAMPLE_RATE_HZ)
    gain = _compute_whitening_gain(asd / scale, frequencies, band, seconds) * np.sqrt(2 / SAMPLE_RATE_HZ)
    whitened[interior] = fft.irfft(spectrum * gain)[interior]
    return ConditionedStrain(
        detector, origin, whitened, valid_span, band, frequencies, asd, continuum, response
    )


def extract_segment(conditioned: Sequence[ConditionedStrain], start: float, seconds: int) -> Segment:
    """Return the spectra of all detectors for `seconds` from the GPS time `start`."""
    frequencies = get_band_frequencies(seconds)
    series = np.array([data.extract_whitened(start, seconds) for data in conditioned])
    series *= signal.windows.tukey(seconds * SAMPLE_RATE_HZ, 2 * SEGMENT_TAPER_SECONDS / seconds)
    whitening = np.array(
        [_compute_whitening_gain(data.asd, data.frequencies, data.band, seconds) for data in conditioned]
    )[:, get_band_bins(seconds)]
    return Segment(
        detectors=tuple(data.detector for data in conditioned),
        start=start,
        seconds=seconds,
        data_start=max(0, *(data.valid_span[0] - start for data in conditioned)),
        data=fft.rfft(series, norm="ortho")[:, get_band_bins(seconds)] * np.sqrt(2) * (whitening > 0),
        gain=whitening
        * [data.interpolate_spectrum(data.response, frequencies) for data in conditioned]
        * np.sqrt(4 / seconds),
        line_gain=whitening
        * [data.interpolate_spectrum(data.continuum_asd, frequencies) for data in conditioned],
    )


def convert_to_series(spectra: np.ndarray, seconds: int) -> np.ndarray:
    """Convert a segment's whitened spectra (..., bins) to whitened series (..., seconds ×
    `SAMPLE_RATE_HZ`)."""
    full = np.zeros((*spectra.shape[:-1], seconds * SAMPLE_RATE_HZ // 2 + 1), spectra.dtype)
    full[..., get_band_bins(seconds)] = spectra
    return fft.irfft(full, norm="ortho") / 2**0.5


def _compute_whitening_gain(
    asd: np.ndarray, frequencies: np.ndarray, band: tuple[float, float], seconds: int
) -> np.ndarray:
    """Return the whitening gain on the real-FFT bins of `seconds` at `SAMPLE_RATE_HZ`. `band` is
    half-open."""
    interpolated = np.interp(fft.rfftfreq(seconds * SAMPLE_RATE_HZ, 1 / SAMPLE_RATE_HZ), frequencies, asd)
    return compute_whitening_gain(interpolated, seconds, (band[0], np.nextafter(band[1], 0)))


def _find_contiguous_range(detector: str, samples: np.ndarray, rate: int, center: int) -> tuple[int, int]:
    """Return the start and end index of the valid samples around the index `center`, within
    `PSD_WINDOW_SECONDS`."""
    low = max(0, center - PSD_WINDOW_SECONDS * rate)
    nearby = samples[low : max(0, center + PSD_WINDOW_SECONDS * rate)]
    invalid_indices = low + np.flatnonzero(np.r_[True, ~find_valid_samples(nearby, rate), True]) - 1
    first = invalid_indices[invalid_indices <= center].max(initial=-1) + 1
    end = invalid_indices[invalid_indices >= center].min(initial=len(samples))
    before, after = (center - first) / rate, (end - center) / rate
    if min(before, after) < 0 or center >= len(samples):
        raise DenoiseError(f"{detector} has no data at that time: it is missing, NaN or zero-filled.")
    if before < MIN_SECONDS_BEFORE or after < MIN_SECONDS_AFTER or before + after < MIN_SEGMENT_SECONDS:
        raise DenoiseError(
            f"{detector} has {before:.1f} s of contiguous data before that time and {after:.1f} s after it. "
            f"It needs {MIN_SECONDS_BEFORE:g} s before, {MIN_SECONDS_AFTER:g} s after "
            f"and {MIN_SEGMENT_SECONDS} s in all."
        )
    return int(first), int(end)


def _estimate_continuum(frequencies: np.ndarray, asd: np.ndarray) -> np.ndarray:
    step = 0.002
    log_spaced = np.exp(np.arange(np.log(HIGHPASS_TRANSITION_HZ[0]), np.log(frequencies[-1]), step))
    width = round(CONTINUUM_RELATIVE_WIDTH / step)
    floor = ndimage.median_filter(np.interp(log_spaced, frequencies, np.log(asd)), width + 1, mode="nearest")
    return np.exp(
        np.interp(frequencies, log_spaced, ndimage.gaussian_filter1d(floor, width / 6, mode="nearest"))
    )


def _widen_lines(frequencies: np.ndarray, asd: np.ndarray, continuum: np.ndarray) -> np.ndarray:
    lines = (asd > STRONG_LINE_RATIO * continuum) & (frequencies >= BAND_HZ[0])
    offsets = (frequencies - frequencies[lines, None]) / LINE_HALF_WIDTH_HZ
    wings = asd[lines, None] / np.hypot(1, offsets**3)
    return np.maximum(asd, wings.max(0, initial=0))


def _detect_band_and_response(
    detector: str, frequencies: np.ndarray, asd: np.ndarray, continuum: np.ndarray, rate: int
) -> tuple[tuple[float, float], np.ndarray]:
    detected = detect_band(asd, frequencies)
    if detected.is_empty:
        raise DenoiseError(
            f"{detector} has no usable band between {SENSITIVE_BAND_HZ[0]:.0f} "
            f"and {SENSITIVE_BAND_HZ[1]:.0f} Hz. "
            "Use unfiltered strain."
        )
    is_sensitive = (frequencies >= SENSITIVE_BAND_HZ[0]) & (frequencies <= SENSITIVE_BAND_HZ[1])
    is_above = frequencies >= SENSITIVE_BAND_HZ[1]
    envelope = np.maximum.accumulate(ndimage.minimum_filter1d(continuum[is_above], 256))
    is_rolled_off = continuum[is_above] < ROLLOFF_RATIO * envelope
    cutoff = 0.95 * frequencies[is_above][is_rolled_off].min(initial=np.inf)
    band = max(BAND_HZ[0], detected.low), float(min(BAND_HZ[1], detected.high, cutoff, 0.49 * rate))
    response = continuum / compute_typical_asd(frequencies)
    if detected.whitened:
        return band, response
    return band, np.full(len(asd), 1 if detected.calibrated else np.median(response[is_sensitive]))
