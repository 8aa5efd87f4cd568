"""Conditioning of raw strain: resampling, whitening within the usable band, and PSD drift correction."""

import math
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise

import igwn_segments as segments
import numpy as np
from scipy import fft, ndimage, signal

from denoise.mergers.constants import WHITENED_RATE_HZ, WINDOW_SECONDS
from denoise.mergers.dsp.band import SENSITIVE_BAND_HZ, STOPBAND_GAIN, Band, compute_typical_asd, detect_band
from denoise.mergers.dsp.inpainting import inpaint
from denoise.mergers.dsp.resampling import resample_spectrum
from denoise.mergers.dsp.spectrum import estimate_asd
from denoise.mergers.dsp.tapers import compute_taper
from denoise.mergers.dsp.time_shift import compute_delay_phasors
from denoise.mergers.dsp.validity import find_runs, find_valid_samples
from denoise.mergers.dsp.whitening import compute_whitening_gain, design_whitening_filter
from denoise.mergers.io.strain import CBC_CAT1, DATA, Strain

WINDOW_SAMPLES = int(WINDOW_SECONDS * WHITENED_RATE_HZ)
"""Samples in a 2 s window of whitened strain."""
FREQUENCIES = fft.rfftfreq(WINDOW_SAMPLES, 1 / WHITENED_RATE_HZ)
STRAIN_UNIT = 1e-21
"""Unit of strain in ASDs and filters, chosen so that squares fit float32."""
MIN_SEGMENT_SECONDS = 5
"""Minimum length of a contiguous segment. A shorter one has too few periodograms for an ASD."""
CORRUPTED_EDGE_SECONDS, FILTERED_EDGE_SECONDS = 0.25, 1.0
"""Time discarded at each end of a segment: of raw strain, and of strain with the user's filter transient."""
EDGE_GATE_SAMPLES = WHITENED_RATE_HZ
"""Samples that are inpainted beyond each end of a segment, to suppress the whitening filter's ringing."""
PADDING_SECONDS = 4
"""Zero padding on each side of a segment, which holds the edge gate and half the filter's length."""
RESAMPLING_SECONDS, RESAMPLING_MARGIN_SECONDS = 16, 1
"""FFT length of the overlap-save resampler, which bounds its memory, and the overlap at each end."""
DRIFT_WINDOW_SECONDS = 21
"""Width of the running median that tracks the noise level."""
RESAMPLING_CORNERS_HZ, WHITENING_CORNERS_HZ = (8, 14, 490, 512), (16, 20, 410, 450)
"""Corners of the two tapered bands, as `compute_taper` takes them."""


@dataclass(frozen=True)
class WhiteningFilter:
    """The noise spectrum and the whitening filter of one time interval."""

    span: segments.segment
    """GPS interval in which it is valid."""
    asd: np.ndarray
    """At `FREQUENCIES`, in `STRAIN_UNIT`/√Hz. It is infinite outside `band`."""
    taps: np.ndarray
    """Centered FIR filter that whitens strain in `STRAIN_UNIT`."""
    band: Band = field(default_factory=Band)

    @property
    def whitening_asd(self) -> np.ndarray:
        """The ASD that the strain was divided by: in 1/√Hz, at `FREQUENCIES`, with the band's tapers.

        It is finite everywhere, so signals that are whitened with it fill the same band as the stream.
        """
        gain = compute_whitening_gain(self.asd, WINDOW_SECONDS, WHITENING_CORNERS_HZ)
        return (STRAIN_UNIT / gain.clip(STOPBAND_GAIN * gain.max())).astype(np.float32)


@dataclass
class WhitenedStream:
    """One detector's whitened strain at 1024 Hz. In-band noise has unit spectral density; invalid time is
    zero."""

    detector: str
    first_index: int
    """Index of the first sample, counted from GPS 0."""
    series: np.ndarray
    """The samples. The first and the last are zero, so clipped indexing pads with zeros."""
    valid_segments: segments.segmentlist = field(default_factory=segments.segmentlist)
    """Valid GPS intervals."""
    filters: list[WhiteningFilter] = field(default_factory=list)

    def get_filter(self, time: float) -> WhiteningFilter:
        """Return the filter whose interval contains the GPS `time`, or else the nearest one."""
        return min(self.filters, key=lambda each: max(each.span[0] - time, time - each.span[1]))

    def extract(self, first: int, count: int) -> np.ndarray:
        """Copy `count` samples from the index `first`, counted from GPS 0. Missing samples are zero."""
        return _slice_with_zeros(self.series, first - self.first_index, count)

    def crop(self, span: segments.segment) -> WhitenedStream:
        """Return a copy of the stream within the GPS interval `span`."""
        first, last = (round(time * WHITENED_RATE_HZ) for time in span)
        valid_segments = self.valid_segments & segments.segmentlist([span])
        return replace(
            self,
            first_index=first - 1,
            series=np.pad(self.extract(first, last - first), 1),
            valid_segments=valid_segments,
        )


def whiten_strain(strain: Strain) -> WhitenedStream:
    """Resample and whiten each valid segment of `strain` with that segment's own ASD.

    `strain` should last a few minutes at most, since only the level of the noise is tracked within a segment.
    """
    first = round(strain.start * WHITENED_RATE_HZ)
    stream = WhitenedStream(strain.detector, first, np.zeros(strain.seconds * WHITENED_RATE_HZ, np.float32))
    for begin, end in find_valid_segments(strain):
        _whiten_segment(stream, strain, begin, end)
    return stream


def find_valid_segments(strain: Strain) -> list[tuple[int, int]]:
    """Return the sample ranges that have no invalid sample, pass DATA and CBC_CAT1, and are long enough."""
    samples = strain.samples[: strain.seconds * strain.rate]
    is_valid = find_valid_samples(samples, strain.rate) & np.repeat(
        strain.passes_quality(DATA | CBC_CAT1), strain.rate
    )
    return [
        (begin, end)
        for begin, end in find_runs(is_valid).tolist()
        if end - begin >= MIN_SEGMENT_SECONDS * strain.rate
    ]


def _whiten_segment(stream: WhitenedStream, strain: Strain, begin: int, end: int) -> None:
    """Whiten the samples `begin` to `end` of `strain` into `stream`."""
    start_second = begin // strain.rate - PADDING_SECONDS
    series = _resample_segment(strain, begin, end, start_second)
    offset = start_second * WHITENED_RATE_HZ
    # Indices in `series` of the start and the end of the data.
    low = math.ceil(begin * WHITENED_RATE_HZ / strain.rate) - offset
    high = math.floor(end * WHITENED_RATE_HZ / strain.rate) - offset

    def get_interior(edge: float) -> slice:
        return slice(low + round(edge * WHITENED_RATE_HZ), high - round(edge * WHITENED_RATE_HZ))

    measured_asd = estimate_asd(
        series[get_interior(CORRUPTED_EDGE_SECONDS)], WHITENED_RATE_HZ, WINDOW_SECONDS
    )
    band = detect_band(measured_asd, FREQUENCIES)
    if band.is_empty:
        return
    interior = get_interior(
        CORRUPTED_EDGE_SECONDS if band == Band(calibrated=band.calibrated) else FILTERED_EDGE_SECONDS
    )
    taps = _design_taps(measured_asd, band)
    whitened = signal.oaconvolve(series, taps, "same")
    _inpaint_ends(whitened, taps, interior)

    asd = _infer_detector_asd(measured_asd, band)
    drift = _estimate_drift(whitened[interior], asd, band)
    stream.series[offset + interior.start : offset + interior.stop] = whitened[interior] / drift
    start = (stream.first_index + offset + interior.start) / WHITENED_RATE_HZ
    stream.valid_segments.append(segments.segment(start, start + len(drift) / WHITENED_RATE_HZ))
    # The filter for calibrated strain. It differs from `taps` if the input has other units.
    strain_taps = _design_taps(asd, band)
    with np.errstate(divide="ignore"):
        asd_in_band = asd / band.compute_gain(FREQUENCIES)
    boundaries = np.linspace(
        0, len(drift), math.ceil(len(drift) / WHITENED_RATE_HZ / DRIFT_WINDOW_SECONDS) + 1
    ).astype(int)
    for first, last in pairwise(boundaries.tolist()):
        span = segments.segment(start + first / WHITENED_RATE_HZ, start + last / WHITENED_RATE_HZ)
        mean = drift[first:last].mean()
        stream.filters.append(WhiteningFilter(span, asd_in_band * mean, strain_taps / mean, band))


def _resample_segment(strain: Strain, begin: int, end: int, start_second: int) -> np.ndarray:
    """Taper, high-pass and resample the samples `begin` to `end`, zero-padded from `start_second` on."""
    tapered = strain.samples[begin:end] - strain.samples[begin:end].mean()
    taper = compute_taper(np.linspace(0, 1, round(CORRUPTED_EDGE_SECONDS * strain.rate)))
    tapered[: len(taper)] *= taper
    tapered[-len(taper) :] *= taper[::-1]

    frequencies = fft.rfftfreq(RESAMPLING_SECONDS * WHITENED_RATE_HZ, 1 / WHITENED_RATE_HZ)
    delay_seconds = strain.start - round(strain.start * WHITENED_RATE_HZ) / WHITENED_RATE_HZ
    response = _compute_resampling_response() * compute_delay_phasors(frequencies, delay_seconds, double=True)
    parts, last = [], math.ceil(end / strain.rate) + PADDING_SECONDS
    for start in range(start_second, last, RESAMPLING_SECONDS - 2 * RESAMPLING_MARGIN_SECONDS):
        chunk = _slice_with_zeros(
            tapered,
            (start - RESAMPLING_MARGIN_SECONDS) * strain.rate - begin,
            RESAMPLING_SECONDS * strain.rate,
        )
        filtered = fft.irfft(resample_spectrum(chunk, strain.rate, WHITENED_RATE_HZ, response))
        parts.append(
            filtered[
                RESAMPLING_MARGIN_SECONDS * WHITENED_RATE_HZ : -RESAMPLING_MARGIN_SECONDS * WHITENED_RATE_HZ
            ]
        )
    return np.concatenate(parts)[: (last - start_second) * WHITENED_RATE_HZ]


@cache
def _compute_resampling_response() -> np.ndarray:
    """Compute the frequency response of `RESAMPLING_CORNERS_HZ`, truncated in time to the overlap-save
    margin."""
    taps = fft.irfft(
        compute_taper(
            fft.rfftfreq(RESAMPLING_SECONDS * WHITENED_RATE_HZ, 1 / WHITENED_RATE_HZ), RESAMPLING_CORNERS_HZ
        )
    )
    lag = np.abs(fft.fftfreq(len(taps), 1 / RESAMPLING_SECONDS))
    return fft.rfft(taps * compute_taper(lag, (RESAMPLING_MARGIN_SECONDS, 0))).real


def _slice_with_zeros(series: np.ndarray, begin: int, count: int) -> np.ndarray:
    part = np.zeros(count, series.dtype)
    available = series[max(0, begin) : max(0, begin + count)]
    part[max(0, -begin) :][: len(available)] = available
    return part


def _infer_detector_asd(measured_asd: np.ndarray, band: Band) -> np.ndarray:
    """Return the detector's ASD in `STRAIN_UNIT`/√Hz. A typical ASD supplies a shape or scale that the data
    has lost."""
    typical = compute_typical_asd(FREQUENCIES)
    if band.whitened:
        return typical / STRAIN_UNIT
    if band.calibrated:
        return measured_asd / STRAIN_UNIT
    is_sensitive = (max(SENSITIVE_BAND_HZ[0], band.low) <= FREQUENCIES) & (
        min(SENSITIVE_BAND_HZ[1], band.high) >= FREQUENCIES
    )
    return measured_asd * np.median((typical / measured_asd)[is_sensitive]) / STRAIN_UNIT


def _design_taps(asd: np.ndarray, band: Band) -> np.ndarray:
    frequencies = fft.rfftfreq(2 * WINDOW_SAMPLES, 1 / WHITENED_RATE_HZ)
    # Interpolating the inverse ASD keeps the lines narrow.
    upsampled_asd = 1 / np.interp(frequencies, FREQUENCIES, 1 / asd)
    gain = compute_whitening_gain(
        upsampled_asd, 2 * WINDOW_SECONDS, WHITENING_CORNERS_HZ
    ) * band.compute_gain(frequencies)
    return design_whitening_filter(gain, WHITENED_RATE_HZ)


def _inpaint_ends(whitened: np.ndarray, taps: np.ndarray, interior: slice) -> None:
    """Inpaint a gate on each side of `interior`, in place."""
    half_length = len(taps) // 2
    for start in interior.start - EDGE_GATE_SAMPLES, interior.stop:
        window = whitened[start - half_length : start + EDGE_GATE_SAMPLES + half_length]
        window[:] = inpaint(window, taps)


def _estimate_drift(whitened: np.ndarray, asd: np.ndarray, band: Band) -> np.ndarray:
    """Estimate the noise amplitude at each sample, weighted by an inspiral's spectrum. It is 1 if
    stationary."""
    seconds = len(whitened) // WHITENED_RATE_HZ
    if seconds <= DRIFT_WINDOW_SECONDS:
        return np.ones(len(whitened))
    frequencies = FREQUENCIES[:: int(WINDOW_SECONDS)]
    in_passband = compute_taper(frequencies, WHITENING_CORNERS_HZ) * band.compute_gain(frequencies) == 1
    weights = in_passband * frequencies.clip(1) ** (-7 / 3) / asd[:: int(WINDOW_SECONDS)] ** 2
    weights /= weights.sum()
    spectra = fft.rfft(whitened[: seconds * WHITENED_RATE_HZ].reshape(seconds, -1), norm="ortho")
    excess_power = ndimage.median_filter(np.abs(spectra) ** 2 @ weights, DRIFT_WINDOW_SECONDS) - 1
    # Shrink the drift by twice the variance that stationary noise gives, since a few minutes estimate it only
    # roughly.
    noise_variance = 2 * np.pi / 2 * np.square(weights).sum() / DRIFT_WINDOW_SECONDS
    drift = np.sqrt(1 + excess_power * max(0, 1 - noise_variance / np.square(excess_power).mean()))
    return np.interp(np.arange(len(whitened)) / WHITENED_RATE_HZ, np.arange(seconds) + 0.5, drift)
