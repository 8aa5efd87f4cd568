"""The glitch model of one detector: a sum of wavelets, which are added while the evidence increases.

Each amplitude has a normal prior, so a glitch adds a low-rank term to the noise covariance, and the signal
likelihood can be marginalized over it analytically.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy import linalg

from denoise.mergers.recovery import wavelets
from denoise.mergers.recovery.segment import get_band_frequencies
from denoise.mergers.recovery.wavelets import Wavelet

ISOLATED_PENALTY, ADJACENT_PENALTY = 13.5, 8.5
"""Negative log prior of an isolated wavelet, and of one adjacent to a louder one. They correspond to SNRs of
5.9 and 5.0. Gaussian noise exceeds the first in about 2% of segments."""
SIGNIFICANT_SNR = 6.5
"""Minimum SNR of a glitch that is subtracted from the user's data."""
ADJACENCY_SECONDS = 0.08
"""Two wavelets belong to one glitch if they are closer than this plus twice their durations."""
MIN_WAVELET_SNR = 4.2
"""A grid wavelet below this SNR does not outweigh its penalty, even after refinement."""
MAX_WAVELETS = 96
CANDIDATES_PER_STEP, REFINEMENTS_PER_STEP = 6, 5


@dataclass(frozen=True)
class Glitch:
    """A fitted set of wavelets. Its methods take whitened spectra of shape (bins,)."""

    wavelets: tuple[Wavelet, ...]
    variances: np.ndarray
    """Prior variance of the real and of the imaginary part of each amplitude, in SNR², shape (wavelets,)."""
    shapes: np.ndarray
    """Whitened unit-norm spectra, shape (wavelets, bins)."""
    projector: np.ndarray
    """P (wavelets, bins), such that noise and glitch together have the inverse covariance 1 − PᴴP."""
    penalty: float
    """Negative logarithm of the amplitudes' Occam factor times the prior of the shapes."""

    def subtract_from(self, spectrum: np.ndarray) -> np.ndarray:
        """Return `spectrum` minus the posterior mean of the glitch."""
        return spectrum - ((self.projector @ spectrum).conj() @ self.projector).conj()

    def estimate_amplitudes(self, spectrum: np.ndarray) -> np.ndarray:
        """Return the posterior mean of the complex amplitudes, shape (wavelets,)."""
        return self.variances * (self.shapes.conj() @ self.subtract_from(spectrum))

    @property
    def significant_wavelets(self) -> list[Wavelet]:
        """The wavelets of the glitches above `SIGNIFICANT_SNR`."""
        return list(
            compress(
                self.wavelets, _compute_adjacency(self.wavelets) @ (2 * self.variances) > SIGNIFICANT_SNR**2
            )
        )

    def compute_log_evidence(self, spectrum: np.ndarray) -> float:
        """Return the log Bayes factor of this glitch against Gaussian noise."""
        return float((np.abs(self.projector @ spectrum) ** 2).sum() / 2 - self.penalty)


class GlitchFit:
    """Matching pursuit with backfitting.

    Args:
        data: One detector's whitened spectrum, on the bins of a `Segment`.
        line_gain: That detector's row of `Segment.line_gain`.
        seconds: Duration of the segment.
        initial_wavelets: Starting wavelets, which may be moved or removed.
        template: Whitened spectrum of a merger. It is fitted jointly, with a free amplitude and phase, so
            that the wavelets do not absorb it.
    """

    def __init__(
        self,
        data: np.ndarray,
        line_gain: np.ndarray,
        seconds: int,
        initial_wavelets: Sequence[Wavelet] = (),
        template: np.ndarray | None = None,
    ) -> None:
        self._data, self._line_gain, self._seconds = data, line_gain, seconds
        self._frequencies = get_band_frequencies(seconds)
        self._wavelets = list(initial_wavelets)
        self._template_count = 0 if template is None else 1
        fixed = [] if template is None else [template / np.linalg.norm(template)]
        self._shapes = np.array(
            fixed + [self._compute_shape(wavelet) for wavelet in initial_wavelets], complex
        ).reshape(-1, len(data))
        self._gram = self._shapes.conj() @ self._shapes.T
        self._variances = _estimate_variance(self._shapes.conj() @ data)
        self._update_variances()

    def run(self) -> Glitch:
        """Refine, add and prune wavelets until the evidence stops increasing, and return the fit."""
        self._prune()
        self._refine(range(len(self._wavelets)))
        has_grown = True
        while has_grown and len(self._wavelets) < MAX_WAVELETS:
            has_grown = self._add_wavelets()
        self._prune()
        return self.get_glitch()

    def get_glitch(self) -> Glitch:
        """Return the fit with the current wavelets."""
        wavelet_rows = slice(self._template_count, None)
        shapes, variances = self._shapes[wavelet_rows], self._variances[wavelet_rows]
        cholesky_factor = np.linalg.cholesky(self._gram[wavelet_rows, wavelet_rows] + np.diag(1 / variances))
        occam = 2 * np.log(cholesky_factor.diagonal().real).sum() + np.log(variances).sum()
        projector = linalg.solve_triangular(cholesky_factor, shapes.conj(), lower=True)
        return Glitch(
            tuple(self._wavelets), variances, shapes, projector, occam + self._compute_penalties().sum()
        )

    def _compute_shape(self, wavelet: Wavelet) -> np.ndarray:
        shape = wavelet.compute_spectrum(self._frequencies) * self._line_gain
        return shape / max(np.linalg.norm(shape), 1e-12)

    def _solve(self) -> None:
        self._covariance = np.linalg.inv(self._gram + np.diag(1 / self._variances))
        self._amplitudes = self._covariance @ (self._shapes @ self._data.conj()).conj()
        self._residual = self._data - self._amplitudes @ self._shapes

    def _update_variances(self) -> None:
        """Estimate the prior variances from the amplitudes, and solve again."""
        self._solve()
        self._variances = _estimate_variance(self._amplitudes)
        self._solve()

    def _set_wavelet(self, row: int, wavelet: Wavelet) -> None:
        self._wavelets[row - self._template_count], self._shapes[row] = wavelet, self._compute_shape(wavelet)
        self._gram[row] = self._shapes @ self._shapes[row].conj()
        self._gram[:, row] = self._gram[row].conj()

    def _add_wavelets(self) -> bool:
        """Add the loudest non-overlapping wavelets that outweigh their penalty. Return whether any
        was added."""
        added: list[Wavelet] = []
        tried: list[Wavelet] = []
        candidates = wavelets.find_loudest(self._residual * self._line_gain, self._seconds, MIN_WAVELET_SNR)
        for snr, wavelet in candidates:
            if len(tried) == CANDIDATES_PER_STEP or (added and snr < candidates[0][0] / 2):
                break
            if any(_compute_gap(wavelet, second) < 0 for second in tried):
                continue
            wavelet = wavelets.refine_wavelet(wavelet, self._residual, self._frequencies, self._line_gain)
            tried.append(wavelet)
            shape = self._compute_shape(wavelet)
            overlap, cross_overlaps = np.vdot(shape, self._residual), (self._shapes @ shape.conj()).conj()
            orthogonal_fraction = max(
                1 - np.vdot(cross_overlaps, self._covariance @ cross_overlaps).real, 0.01
            )
            variance = _estimate_variance(overlap / orthogonal_fraction)
            log_occam = np.log1p(variance * orthogonal_fraction)
            gain = abs(overlap) ** 2 / (orthogonal_fraction + 1 / variance) / 2 - log_occam
            is_adjacent = any(_compute_gap(wavelet, second) < ADJACENCY_SECONDS for second in self._wavelets)
            if gain > (ADJACENT_PENALTY if is_adjacent else ISOLATED_PENALTY):
                added.append(wavelet)
                self._wavelets.append(wavelet)
                self._shapes, self._gram = np.r_[self._shapes, [shape]], np.pad(self._gram, (0, 1))
                self._variances = np.append(self._variances, variance)
                self._set_wavelet(len(self._shapes) - 1, wavelet)
                self._solve()
        if added:
            coupling = np.abs(self._gram[-len(added) :, self._template_count :]).max(0)
            self._refine(np.argsort(-coupling)[:REFINEMENTS_PER_STEP][::-1].tolist())
        return bool(added)

    def _refine(self, indices: Sequence[int]) -> None:
        for index in indices:
            row = index + self._template_count
            target = self._residual + self._amplitudes[row] * self._shapes[row]
            self._set_wavelet(
                row,
                wavelets.refine_wavelet(self._wavelets[index], target, self._frequencies, self._line_gain),
            )
            self._residual = target - np.vdot(self._shapes[row], target) * self._shapes[row]
        self._update_variances()

    def _prune(self) -> None:
        """Remove, one at a time, the wavelets that no longer outweigh their penalty."""
        while self._wavelets:
            posterior_variances = self._covariance.diagonal().real
            log_occam = np.log(self._variances / posterior_variances)
            gains = np.abs(self._amplitudes) ** 2 / posterior_variances / 2 - log_occam
            margins = gains[self._template_count :] - self._compute_penalties()
            if margins.min() > 0:
                return
            del self._wavelets[margins.argmin()]
            kept = np.delete(np.arange(len(self._shapes)), margins.argmin() + self._template_count)
            self._shapes, self._variances = self._shapes[kept], self._variances[kept]
            self._gram = self._gram[np.ix_(kept, kept)]
            self._solve()

    def _compute_penalties(self) -> np.ndarray:
        is_adjacent = _compute_adjacency(self._wavelets)
        rank = np.argsort(np.argsort(self._variances[self._template_count :]))
        return np.where((is_adjacent & (rank > rank[:, None])).any(1), ADJACENT_PENALTY, ISOLATED_PENALTY)


def _compute_adjacency(members: Sequence[Wavelet]) -> np.ndarray:
    """Return whether each pair of wavelets belongs to one glitch, shape (wavelets, wavelets)."""
    times = np.array([wavelet.time for wavelet in members])
    half_widths = 2 * np.array([wavelet.duration for wavelet in members])
    return np.abs(times - times[:, None]) - half_widths - half_widths[:, None] < ADJACENCY_SECONDS


def _estimate_variance(amplitude: np.ndarray) -> np.ndarray:
    """Estimate the prior variance from `amplitude`, with a lower bound that allows weak wavelets."""
    return np.maximum(np.abs(amplitude), MIN_WAVELET_SNR) ** 2 / 2


def _compute_gap(first: Wavelet, second: Wavelet) -> float:
    """Return the time between two wavelets in seconds, which is negative if they overlap."""
    return abs(first.time - second.time) - 2 * (first.duration + second.duration)
