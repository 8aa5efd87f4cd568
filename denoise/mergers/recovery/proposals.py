"""Initial proposals: the network's filters give a time and a chirp mass, which IMRPhenomXAS
templates refine."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from denoise.mergers.dsp.matched_filter import compute_snr_series
from denoise.mergers.physics.detectors import compute_max_travel_time
from denoise.mergers.recovery import binaries
from denoise.mergers.recovery.posterior import InitialProposal
from denoise.mergers.recovery.sampling import resample_systematic, temper_weights
from denoise.mergers.recovery.segment import Segment

SNR_RATE_HZ = 1024
"""Sample rate of the SNR series."""
PEAK_WINDOW_SECONDS = 0.05
"""Peaks of two filters within this time belong to one merger."""
MIN_EFFECTIVE_FILTERS, MIN_EFFECTIVE_BINARIES, BINARY_COUNT = 3, 8, 300
"""Effective sample sizes to which the filters' and the templates' weights are tempered, and the number of
templates."""
EFFECTIVE_SPIN_STD = 0.25
"""Standard deviation of the templates' effective spins."""


@dataclass(frozen=True)
class FilterBank:
    """The network's filters for one segment, with their log prior of shape (filters,)."""

    filters: np.ndarray
    """Whitened unit-norm spectra on the segment's `signal_bins`, shape (detectors, filters, bins)."""
    log_prior: np.ndarray
    log_chirp_mass: np.ndarray
    """Mean and standard deviation of ln(chirp mass) of the mergers that each filter represents,
    (filters, 2)."""


@dataclass(frozen=True)
class Peak:
    """A coincident peak of the filter outputs."""

    time: float
    """Seconds from the start of the segment, in the loudest detector."""
    scores: np.ndarray
    """For each filter, the maximum near `time` of half the network SNR² plus its log prior."""


def compute_filter_power(filters: np.ndarray, spectrum: np.ndarray, segment: Segment) -> np.ndarray:
    """Return SNR² (filters, times at `SNR_RATE_HZ`) of `filters` in one detector's whitened `spectrum`."""
    in_band = spectrum[segment.signal_bins].astype(np.complex64)
    return np.abs(compute_snr_series(in_band, filters.conj(), segment.seconds * SNR_RATE_HZ)) ** 2


def find_highest_peak(
    powers: Sequence[np.ndarray], log_prior: np.ndarray, segment: Segment, span: tuple[float, float]
) -> Peak:
    """Find the best coincidence of the detectors' `powers` that arrives at one of them within
    `span` seconds."""
    max_lag = int(np.ceil(compute_max_travel_time(segment.detectors) * SNR_RATE_HZ)) + 1
    first = max(max_lag, round(span[0] * SNR_RATE_HZ))
    end = min(segment.seconds * SNR_RATE_HZ - max_lag, round(span[1] * SNR_RATE_HZ) + 1)
    cropped = np.array([power[:, first - max_lag : end + max_lag] for power in powers])
    max_within_lag = ndimage.maximum_filter1d(cropped, 2 * max_lag + 1)[..., max_lag:-max_lag]
    summed = max_within_lag.sum(0) + (cropped[..., max_lag:-max_lag] - max_within_lag).max(0)
    scores = summed / 2 + log_prior[:, None]
    best, peak = np.unravel_index(scores.argmax(), scores.shape)
    loudest = cropped[:, best, peak : peak + 2 * max_lag + 1].max(0).argmax()
    window_samples = round(PEAK_WINDOW_SECONDS * SNR_RATE_HZ)
    peak_scores = scores[:, max(0, peak - window_samples) : peak + window_samples].max(1)
    return Peak(float(first + peak - max_lag + loudest) / SNR_RATE_HZ, peak_scores.astype(float))


def build_proposal(
    peak: Peak, bank: FilterBank, spectra: Sequence[np.ndarray], segment: Segment, rng: np.random.Generator
) -> InitialProposal:
    """Draw binaries around the best filters at `peak`, and weight them by their match with `spectra`."""
    parents = resample_systematic(
        temper_weights(peak.scores, MIN_EFFECTIVE_FILTERS)[None], BINARY_COUNT, rng
    )[0]
    mean, std = bank.log_chirp_mass[parents].T
    width = 1.5 * std + _estimate_chirp_mass_resolution(mean)
    points = np.c_[
        rng.normal(mean, width).clip(*np.log(binaries.CHIRP_MASS_RANGE)),
        rng.uniform(2 * binaries.MIN_MASS_RATIO, 1, BINARY_COUNT),
        rng.normal(0, EFFECTIVE_SPIN_STD, BINARY_COUNT).clip(-0.8, 0.8),
        np.zeros(BINARY_COUNT),
    ]
    filters = segment.whiten_templates(
        binaries.generate_face_on(points, segment.frequencies[segment.signal_bins])
    )
    powers = [
        compute_filter_power(detector_filters, spectrum, segment)
        for detector_filters, spectrum in zip(filters, spectra, strict=True)
    ]
    span = peak.time - PEAK_WINDOW_SECONDS, peak.time + PEAK_WINDOW_SECONDS
    refined_peak = find_highest_peak(powers, np.zeros(BINARY_COUNT), segment, span)
    best = points[refined_peak.scores.argmax()]
    min_std = np.array([_estimate_chirp_mass_resolution(best[0]), 0.12, 0.06, EFFECTIVE_SPIN_STD])
    return InitialProposal(
        points, temper_weights(refined_peak.scores, MIN_EFFECTIVE_BINARIES), min_std, best, refined_peak.time
    )


def _estimate_chirp_mass_resolution(log_chirp_mass: np.ndarray) -> np.ndarray:
    """Approximate the uncertainty in ln(chirp mass) of a weak signal, which falls with the number
    of cycles."""
    return np.minimum(0.1, 0.008 * (np.exp(log_chirp_mass) / 10) ** (5 / 3))
