"""The likelihood of a binary, marginalized over glitches, sky position, polarization, phase, time and
distance.

Glitch amplitudes are normal, and are marginalized analytically. The rest uses two-stage importance sampling:
many draws are evaluated with the dominant harmonic, and a resampled few with the full waveform. The estimate
is unbiased. The first stage follows the coherent score (Olsen et al. 2022, arXiv:2201.02252).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from denoise.mergers.dsp.time_shift import compute_delay_phasors
from denoise.mergers.physics import waveforms
from denoise.mergers.physics.detectors import compute_max_travel_time
from denoise.mergers.recovery import binaries, sky
from denoise.mergers.recovery.glitches import Glitch
from denoise.mergers.recovery.grid import HeterodyneGrid
from denoise.mergers.recovery.sampling import resample_systematic
from denoise.mergers.recovery.segment import TIME_WINDOW_SECONDS, Segment

MAX_TIME_OFFSET_SECONDS = 0.04
"""Maximum difference between the merger times of a waveform and of the reference."""
HARMONIC_LEAD_SECONDS = 0.25
APPROXIMATE_DRAWS, EXACT_DRAWS = 64, 4
"""Draws in the two stages, per waveform and harmonic."""
PROPOSAL_EXPONENT = 0.7
"""Times and phases are drawn from the approximate likelihood to this power, which covers the exact one."""
MAX_MASKED_FRACTION = 0.985
"""Fraction of the glitch-masked power that is discounted. The grid is accurate to about 1%; without this
margin, a loud signal that wavelets cancel could gain likelihood from that error."""


class ExtrinsicSamples(NamedTuple):
    """For each binary, one draw from the conditional posterior of its extrinsic parameters."""

    amplitudes: np.ndarray
    """Complex coefficient of each harmonic and polarization, shape (n, detectors, harmonics × 2)."""
    times: np.ndarray
    """Merger times in seconds from the start of the segment, shape (n, detectors)."""
    snr: np.ndarray
    """Optimal SNRs, shape (n, detectors)."""
    log_likelihood: np.ndarray
    """Log likelihood ratio of the draw, without marginalization, shape (n,)."""


class Likelihood:
    """The marginal likelihood ratio of a signal against noise and glitches.

    Args:
        segment: The data.
        glitches: The glitch fit of each detector.
        reference: Sampling coordinates of the binary around which waveforms are heterodyned.
        time: Its merger time, in seconds from the start of `segment`.
    """

    def __init__(
        self,
        segment: Segment,
        glitches: Sequence[Glitch],
        reference: np.ndarray,
        time: float,
        rng: np.random.Generator,
    ) -> None:
        self._rng, self._time, signal_bins = rng, time, segment.signal_bins
        frequencies = segment.frequencies[signal_bins]
        self.grid = grid = HeterodyneGrid(
            frequencies, reference, time - segment.data_start, HARMONIC_LEAD_SECONDS
        )
        self._scale = segment.gain.max()
        gain = segment.gain[:, signal_bins] / self._scale
        whitened_carrier = gain * grid.carrier * compute_delay_phasors(frequencies, time)
        cleaned = np.array(
            [glitch.subtract_from(data) for glitch, data in zip(glitches, segment.data, strict=True)]
        )
        weights = cleaned[:, signal_bins].conj() * whitened_carrier
        self._data = grid.project_weights(weights).astype(np.complex64)
        self._norms = grid.project_weights(gain**2).clip(1e-9).astype(np.float32)
        self._glitch_projections = [
            grid.project_weights(glitch.projector[:, signal_bins] * row).T.astype(np.complex64)
            for glitch, row in zip(glitches, whitened_carrier, strict=True)
        ]
        max_offset = round(MAX_TIME_OFFSET_SECONDS / sky.TIME_STEP_SECONDS)
        margin = round(compute_max_travel_time(segment.detectors) / sky.TIME_STEP_SECONDS) + 1
        self._offsets = np.arange(-max_offset - margin, max_offset + margin + 1) * sky.TIME_STEP_SECONDS
        self._time_indices = np.arange(margin, margin + 2 * max_offset + 1)
        self._shifts = compute_delay_phasors(grid.nodes, self._offsets)
        self._shifted_data = (self._data[:, None] * self._shifts).reshape(-1, len(grid.nodes)).T

        shape = grid.generate_harmonics(np.r_[reference[: binaries.INTRINSIC_DIMENSIONS], 0][None])[1]
        shape = shape[0] / self._compute_norm(shape)
        optimal_powers = self._norms @ shape**2
        masked_power = np.array(
            [_sum_power((shape * self._shifts) @ projection) for projection in self._glitch_projections]
        )
        self._unmasked_fraction = (
            1 - MAX_MASKED_FRACTION * (masked_power / optimal_powers[:, None]).clip(0, 1)
        ).astype(np.float32)
        overlaps = (shape @ self._shifted_data).reshape(len(optimal_powers), -1)
        powers = optimal_powers[:, None] * self._unmasked_fraction
        self._reference_detector = int(
            (np.abs(overlaps) ** 2 / powers)[:, self._time_indices].max(1).argmax()
        )
        self._sky = sky.SkyProposal(
            segment.detectors, overlaps, powers, self._reference_detector, self._time_indices, rng
        )
        self._log_mean_selection_weight = np.log(
            sky.compute_mean_selection_weight(segment.detectors, optimal_powers)
        )

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, ExtrinsicSamples]:
        """Return the log likelihood ratio (n,) at `points` (n, dimensions), and an extrinsic sample
        for each."""
        spectra, magnitudes = self.grid.generate_harmonics(points)
        norms = self._compute_norm(magnitudes)
        spectra /= norms[:, None, None, None]
        count, harmonics = spectra.shape[:2]
        rows = np.arange(count)[:, None]

        draws = APPROXIMATE_DRAWS * harmonics
        responses, time_indices, overlap, log_weights, log_approximate = self._draw_approximate(
            spectra[:, 0], draws
        )
        probabilities, log_sum = _compute_softmax(log_weights + log_approximate)
        selected = rows, resample_systematic(probabilities, EXACT_DRAWS * harmonics, self._rng)
        responses, time_indices, overlap = responses[selected], time_indices[selected], overlap[selected]

        # The dominant harmonic determines twice the orbital phase, so each draw takes one of two branches.
        concentration = PROPOSAL_EXPONENT * np.abs(overlap).astype(float) ** 2
        error = self._rng.vonmises(0, concentration)
        log_proposal = concentration * (np.cos(error) - 1) - np.log(special.i0e(concentration))
        branch = np.arange(error.shape[1]) + self._rng.integers(2, size=(count, 1))
        phase = (error - np.angle(overlap)) / 2 + np.pi * branch
        phasors = np.exp(1j * phase[..., None] * waveforms.HARMONICS[:harmonics]).astype(np.complex64)
        coefficients = (
            phasors[:, :, None, :, None] * np.stack([responses.real, responses.imag], -1)[:, :, :, None]
        )
        coefficients = coefficients.reshape(*time_indices.shape, 2 * harmonics)
        amplitude, powers, log_exact, log_point = self._evaluate_exact(spectra, coefficients, time_indices)

        probabilities, log_correction = _compute_softmax(log_exact - log_proposal - log_approximate[selected])
        chosen = rows[:, 0], resample_systematic(probabilities, 1, self._rng)[:, 0]
        extrinsic = ExtrinsicSamples(
            coefficients[chosen] * (amplitude[chosen] / norms / self._scale)[:, None, None],
            self._time + self._offsets[time_indices[chosen]],
            np.sqrt(powers[chosen]) * np.abs(amplitude[chosen])[:, None],
            log_point[chosen],
        )
        return log_sum + log_correction - np.log(draws * error.shape[1]), extrinsic

    def _compute_norm(self, magnitudes: np.ndarray) -> np.ndarray:
        return np.sqrt(magnitudes**2 @ self._norms.sum(0))

    def _draw_approximate(self, dominant: np.ndarray, draws: int) -> tuple[np.ndarray, ...]:
        """Draw extrinsic parameters, and evaluate them with the `dominant` harmonic.

        Returns:
            Antenna patterns, time indices, complex SNRs, log weights and log likelihoods, each (n, draws,
            ...).
        """
        count, detectors = len(dominant), np.arange(len(self._data))
        overlaps = dominant.reshape(2 * count, -1) @ self._shifted_data
        overlaps = overlaps.reshape(count, 2, len(detectors), -1)
        plus, cross = dominant[:, 0], dominant[:, 1]
        product = 2 * plus * cross.conj()
        products = np.array([np.abs(plus) ** 2, np.abs(cross) ** 2, product.real, product.imag])
        plus_plus, cross_cross, mixed, circular = (products @ self._norms.T)[:, :, None]
        stokes = np.sum([plus_plus - cross_cross, mixed, circular], (2, 3))
        sources = self._sky.draw(stokes, draws, self._rng)

        reference_detector = self._reference_detector
        searched = slice(self._time_indices[0], self._time_indices[-1] + 1)
        reference_power = (np.abs(overlaps[:, :, reference_detector, searched]) ** 2).sum(1)
        reference_power /= self._unmasked_fraction[reference_detector, searched]
        reference_norm = (plus_plus + cross_cross)[..., reference_detector]
        probabilities, _ = _compute_softmax(PROPOSAL_EXPONENT / 2 * reference_power / reference_norm)
        time_count = len(self._time_indices)
        probabilities = probabilities * (1 - sky.PRIOR_FRACTION) + sky.PRIOR_FRACTION / time_count
        drawn = resample_systematic(probabilities, draws, self._rng)
        drawn_probabilities = np.take_along_axis(probabilities, drawn, 1)
        proposal_over_prior = drawn_probabilities * 2 * TIME_WINDOW_SECONDS / sky.TIME_STEP_SECONDS
        log_weights = sources.log_weights - np.log(proposal_over_prior)
        time_indices = searched.start + drawn[..., None] + sources.delay_indices

        rows = np.arange(count)[:, None, None]
        f_plus = sources.responses.real
        f_cross = sources.responses.imag
        overlap = (
            f_plus * overlaps[rows, 0, detectors, time_indices]
            + f_cross * overlaps[rows, 1, detectors, time_indices]
        )
        powers = f_plus**2 * plus_plus + f_cross**2 * cross_cross + f_plus * f_cross * mixed
        total_power = powers.sum(-1)
        unmasked_power = (powers * self._unmasked_fraction[detectors, time_indices]).sum(-1)
        snr = overlap.sum(-1) / np.sqrt(unmasked_power)
        magnitude = np.abs(snr).clip(1)
        log_phase_factor = magnitude**2 / 2 - np.log(magnitude * np.sqrt(2 * np.pi))
        log_distance_factor = self._compute_log_distance_factor(
            magnitude / np.sqrt(unmasked_power), total_power, unmasked_power
        )
        return sources.responses, time_indices, snr, log_weights, log_phase_factor + log_distance_factor

    def _evaluate_exact(
        self, spectra: np.ndarray, coefficients: np.ndarray, time_indices: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Evaluate the resampled draws with all harmonics.

        Returns:
            A sampled amplitude, the power in each detector, and the log likelihood both marginalized over the
            amplitude and at it.
        """
        count, nodes = len(spectra), spectra.shape[-1]
        basis = spectra.reshape(count, -1, nodes)
        projected = coefficients.reshape(count, -1, coefficients.shape[-1]) @ basis
        projected = projected.reshape(*time_indices.shape, nodes) * self._shifts[time_indices]
        overlap = np.zeros(time_indices.shape[:2])
        masked_power = np.zeros(time_indices.shape[:2])
        powers = np.empty(time_indices.shape)
        for detector, projection in enumerate(self._glitch_projections):
            detector_signal = projected[:, :, detector].reshape(-1, nodes)
            overlap += (detector_signal @ self._data[detector]).real.reshape(count, -1)
            masked_power += _sum_power(detector_signal @ projection).reshape(count, -1)
            powers[..., detector] = (np.abs(detector_signal) ** 2 @ self._norms[detector]).reshape(count, -1)
        total_power: np.ndarray = powers.sum(-1)
        unmasked_power = total_power - MAX_MASKED_FRACTION * np.minimum(masked_power, total_power)
        noise = self._rng.standard_normal(total_power.shape)
        amplitude = overlap / unmasked_power + noise / np.sqrt(unmasked_power)
        log_distance_factor = self._compute_log_distance_factor(amplitude, total_power, unmasked_power)
        log_marginal = overlap**2 / unmasked_power / 2 + log_distance_factor
        return amplitude, powers, log_marginal, amplitude * overlap - amplitude**2 * unmasked_power / 2

    def _compute_log_distance_factor(
        self, amplitude: np.ndarray, total_power: np.ndarray, unmasked_power: np.ndarray
    ) -> np.ndarray:
        """Return the log of the SNR and orientation priors times the width of the likelihood in SNR."""
        width = np.log(2 * np.pi * total_power / unmasked_power) / 2
        log_selection_weight = (
            binaries.SELECTION_EXPONENT / 2 * np.log(total_power) - self._log_mean_selection_weight
        )
        return binaries.compute_log_snr_prior(amplitude * np.sqrt(total_power)) + width + log_selection_weight


def _sum_power(values: np.ndarray) -> np.ndarray:
    return (np.abs(values) ** 2).sum(-1)


def _compute_softmax(logarithms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the softmax and the log-sum-exp of each row, in one pass."""
    maxima = logarithms.max(1, keepdims=True)
    values = np.exp((logarithms - maxima).clip(-60))
    sums = values.sum(1, keepdims=True)
    return values / sums, (maxima + np.log(sums))[:, 0]
