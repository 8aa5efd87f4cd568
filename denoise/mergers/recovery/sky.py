"""Importance sampling of the sky position and the polarization angle."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from denoise.mergers.physics.detectors import compute_antenna_patterns, compute_geocenter_delays
from denoise.mergers.recovery.binaries import SELECTION_EXPONENT
from denoise.mergers.recovery.sampling import resample_systematic

TIME_STEP_SECONDS = 1 / 4096
"""Resolution of arrival times. It reduces the overlap of a loud signal by under 0.001."""
DIRECTION_COUNT, RESAMPLED_COUNT, INCLINATION_BINS = 1 << 17, 4096, 10
PROPOSAL_EXPONENT, MAX_PROPOSAL_SNR = 0.7, 18.0
"""The proposal is the reference's likelihood to this power, with its SNR capped at this value, so that it
also covers other waveforms."""
PRIOR_FRACTION = 0.05
"""Fraction of the proposal that is the prior, which bounds the importance weights."""


class SkySamples(NamedTuple):
    """Sky positions and polarization angles, as the detectors' responses to them."""

    responses: np.ndarray
    """F₊ + iF×, (..., detectors)."""
    delay_indices: np.ndarray
    """Arrival after the reference detector in units of `TIME_STEP_SECONDS`, shape (..., detectors)."""
    log_weights: np.ndarray
    """Log ratio of the prior to the proposal density."""


@cache
def _get_directions() -> np.ndarray:
    vectors = np.random.default_rng(0).standard_normal((DIRECTION_COUNT, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@cache
def _group_by_delays(detectors: tuple[str, ...], reference_detector: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows of delays in units of `TIME_STEP_SECONDS`, and each direction's index among
    them."""
    seconds = compute_geocenter_delays(detectors, _get_directions())
    time_indices = np.rint((seconds - seconds[:, [reference_detector]]) / TIME_STEP_SECONDS).astype(int)
    keys = np.ravel_multi_index((time_indices - time_indices.min(0)).T, np.ptp(time_indices, axis=0) + 1)
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return time_indices[first], group


class SkyProposal:
    """A proposal built from one reference waveform. The sky posterior depends only weakly on the masses.

    Args:
        detectors: Names of the detectors.
        overlaps: Complex overlaps of the face-on reference with the data, shape (detectors, times).
        powers: Its squared norm at those times, minus the part that glitches mask.
        reference_detector: Index of the detector to which delays are relative.
        time_indices: Indices of the allowed merger times in that detector.
    """

    def __init__(
        self,
        detectors: tuple[str, ...],
        overlaps: np.ndarray,
        powers: np.ndarray,
        reference_detector: int,
        time_indices: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        delay_groups, group_indices = _group_by_delays(detectors, reference_detector)
        squared_snrs = np.abs(overlaps) ** 2 / powers
        summed = sum(
            row[time_indices + lag[:, None]] for row, lag in zip(squared_snrs, delay_groups.T, strict=True)
        )
        best_time_index, max_squared_snr = time_indices[np.argmax(summed, 1)], np.max(summed, 1)
        exponent = PROPOSAL_EXPONENT * min(1, MAX_PROPOSAL_SNR**2 / max_squared_snr.max())
        direction_probabilities = (
            special.softmax(exponent * max_squared_snr[group_indices] / 2) * (1 - PRIOR_FRACTION)
            + PRIOR_FRACTION / DIRECTION_COUNT
        )
        selected = resample_systematic(direction_probabilities[None], RESAMPLED_COUNT, rng)[0]
        self._delay_indices = delay_groups[group_indices[selected]]
        self._responses = compute_antenna_patterns(
            detectors, _get_directions()[selected], rng.uniform(0, np.pi, RESAMPLED_COUNT)
        )
        importance_weights = 1 / (direction_probabilities[selected] * DIRECTION_COUNT * RESAMPLED_COUNT)

        cosines = (np.arange(INCLINATION_BINS)[:, None, None] + 0.5) * 2 / INCLINATION_BINS - 1
        projected = self._responses.real * (1 + cosines**2) / 2 - 1j * self._responses.imag * cosines
        arrivals = (
            np.arange(len(detectors)),
            best_time_index[group_indices[selected], None] + self._delay_indices,
        )
        power = (np.abs(projected) ** 2 * powers[arrivals]).sum(-1)
        coherent = np.abs((projected * overlaps[arrivals]).sum(-1)) ** 2 / power
        probabilities = special.softmax(
            exponent * coherent / 2 + np.log(importance_weights * power ** (SELECTION_EXPONENT / 2)), 1
        )
        probabilities = probabilities * (1 - PRIOR_FRACTION) + PRIOR_FRACTION / RESAMPLED_COUNT
        self._presampled_indices = resample_systematic(probabilities, 4 * RESAMPLED_COUNT, rng)
        self._log_weights = np.log(importance_weights / probabilities).astype(np.float32)

    def draw(self, stokes: np.ndarray, count: int, rng: np.random.Generator) -> SkySamples:
        """Draw `count` samples (n, count, ...) for each waveform, given its Stokes Q, U and V of shape (3,
        n).

        A precessing binary is approximated by a non-precessing one at another inclination and polarization
        angle.
        """
        linear, diagonal, circular = stokes
        axis_ratio = np.tan(np.arctan2(circular, np.hypot(linear, diagonal)) / 2).clip(-1, 1)
        cos_inclination = axis_ratio / (1 + np.sqrt(1 - axis_ratio**2))
        rows = (
            ((cos_inclination + 1) / 2 * INCLINATION_BINS).astype(int).clip(0, INCLINATION_BINS - 1)[:, None]
        )
        columns = rng.integers(self._presampled_indices.shape[1], size=(len(rows), count))
        indices = self._presampled_indices[rows, columns]
        rotated = self._responses[indices] * np.exp(0.5j * np.arctan2(diagonal, linear))[:, None, None]
        return SkySamples(rotated, self._delay_indices[indices], self._log_weights[rows, indices])


def compute_mean_selection_weight(detectors: Sequence[str], powers: np.ndarray) -> float:
    """Average SNR ** `SELECTION_EXPONENT` over sky and orientation, given each detector's optimally
    oriented SNR², `powers`."""
    angles, cosines = np.random.default_rng(1).uniform(-1, 1, (2, RESAMPLED_COUNT))
    patterns = compute_antenna_patterns(detectors, _get_directions()[:RESAMPLED_COUNT], np.pi * angles).T
    plus, cross = patterns.real, patterns.imag
    return float(
        (
            (powers @ ((plus * (1 + cosines**2) / 2) ** 2 + (cross * cosines) ** 2))
            ** (SELECTION_EXPONENT / 2)
        ).mean()
    )
