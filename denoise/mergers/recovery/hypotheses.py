"""Bayesian comparison of two hypotheses: a merger with glitches, and glitches only."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, product

import numpy as np

from denoise.mergers.dsp.time_shift import compute_delay_phasors
from denoise.mergers.physics.detectors import compute_max_travel_time
from denoise.mergers.recovery import binaries, posterior, proposals
from denoise.mergers.recovery.glitches import Glitch, GlitchFit
from denoise.mergers.recovery.network import NetworkFilters
from denoise.mergers.recovery.posterior import InitialProposal, Posterior
from denoise.mergers.recovery.segment import TIME_WINDOW_SECONDS, Segment
from denoise.mergers.recovery.wavelets import Wavelet

SIGNAL_WINDOW_SECONDS = (-0.6, 0.3)
"""Interval around the requested time in which a wavelet may be part of the merger."""
MIN_OCCAM_PENALTY = 14.0
"""A merger's log evidence is at least this far below half its maximum SNR²."""
PRESELECTION_LOG_ODDS = -4.0
"""Candidates below these log odds are rejected without further sampling."""
PENALTY_PER_WAVELET = 0.2
"""Subtracted from the log odds. A glitch that needs more wavelets leaves more residual that can mimic a
chirp."""
MIN_SIGNAL_OVERLAP, WAVEFORM_ERROR = 0.02, 0.13
"""A wavelet that overlaps a signal by more than the first, with less than the second fraction of its SNR, may
be a waveform error and is not subtracted. This occurs only from a single-detector SNR of 35 up."""


@dataclass(frozen=True)
class Candidate:
    """An aligned-spin merger and the glitches that were fitted with it."""

    posterior: Posterior
    glitches: Sequence[Glitch]
    log_odds: float
    """Log odds of the merger and these glitches against the best glitch-only fit."""


class HypothesisTest:
    """Fits glitches to `segment`, and tests mergers against that fit. Times are relative to its start."""

    def __init__(self, segment: Segment, network: NetworkFilters, rng: np.random.Generator) -> None:
        self.segment, self._bank, self._rng = segment, network.build_bank(segment), rng
        self.glitch_only_fits = [self._fit_glitch(row, data) for row, data in enumerate(segment.data)]
        self._powers: dict[tuple[int, tuple[Wavelet, ...]], np.ndarray] = {}

    def find_best_merger(self, at: float) -> Candidate | None:
        """Return the most probable merger within `TIME_WINDOW_SECONDS` of `at`, or None if none passes the
        preselection."""
        starts = [self._fit_with_template(*start) for start in self._generate_proposals(at)]
        best, best_evidence = None, self._sum_log_evidence(self.glitch_only_fits) + PRESELECTION_LOG_ODDS
        for bound, proposal, glitches in sorted(starts, key=lambda start: -start[0]):
            if bound > best_evidence + 1:
                fit_posterior = posterior.sample_posterior(
                    self.segment, glitches, proposal, posterior.PRESELECTION_CONFIG, self._rng
                )
                if (
                    evidence := fit_posterior.log_evidence + self._sum_log_evidence(glitches)
                ) > best_evidence:
                    best, best_evidence = (fit_posterior, glitches), evidence
        if best is None:
            return None
        fit_posterior, glitches = best
        glitches = refit_glitches(self.segment, fit_posterior, [glitch.wavelets for glitch in glitches])
        self._update_glitch_only_fits(glitches)
        fit_posterior = posterior.sample_posterior(
            self.segment, glitches, fit_posterior.to_proposal(), posterior.EVIDENCE_CONFIG, self._rng
        )
        log_odds = (
            fit_posterior.log_evidence
            + self._sum_log_evidence(glitches)
            - self._sum_log_evidence(self.glitch_only_fits)
        )
        penalty = PENALTY_PER_WAVELET * sum(len(glitch.wavelets) for glitch in glitches)
        return Candidate(
            fit_posterior, glitches, log_odds - penalty - self._compute_grid_excess(fit_posterior, glitches)
        )

    def find_loudest_time(self) -> float:
        """Return the time of the highest filter output in the segment, without glitch subtraction."""
        powers = [
            self._get_filter_power(row, self._fit_glitch(row, data, grow=False))
            for row, data in enumerate(self.segment.data)
        ]
        return proposals.find_highest_peak(
            powers, self._bank.log_prior, self.segment, (0, self.segment.seconds)
        ).time

    def _generate_proposals(self, at: float) -> Iterator[tuple[InitialProposal, Sequence[Glitch]]]:
        """Yield a proposal for each assignment of each detector's wavelets near `at` to glitch or signal."""
        choices = []
        for row, glitch in enumerate(self.glitch_only_fits):
            distant = [
                each
                for each in glitch.wavelets
                if not SIGNAL_WINDOW_SECONDS[0] < each.time - at < SIGNAL_WINDOW_SECONDS[1]
            ]
            reduced = self._fit_glitch(row, self.segment.data[row], distant, grow=False)
            choices.append([glitch] if len(distant) == len(glitch.wavelets) else [glitch, reduced])
        for glitches in product(*choices):
            powers = [self._get_filter_power(row, glitch) for row, glitch in enumerate(glitches)]
            peak = proposals.find_highest_peak(
                powers,
                self._bank.log_prior,
                self.segment,
                (at - TIME_WINDOW_SECONDS, at + TIME_WINDOW_SECONDS),
            )
            cleaned = [
                each.subtract_from(data) for each, data in zip(glitches, self.segment.data, strict=True)
            ]
            yield proposals.build_proposal(peak, self._bank, cleaned, self.segment, self._rng), glitches

    def _fit_with_template(
        self, proposal: InitialProposal, start: Sequence[Glitch]
    ) -> tuple[float, InitialProposal, list[Glitch]]:
        """Fit the glitches jointly with the proposed signal. The first result bounds the log evidence from
        above."""
        segment, glitches, power = self.segment, [], 0.0
        shape = binaries.generate_face_on(proposal.reference[None], segment.frequencies)[0]
        for row, (data, glitch) in enumerate(zip(segment.data, start, strict=True)):
            template = shape * segment.gain[row] / segment.gain.max()
            aligned = self._align_template(template, data, glitch, proposal.time)
            if self.glitch_only_fits[row].wavelets:
                glitch = self._fit_glitch(row, data, glitch.wavelets, aligned)
                aligned = self._align_template(template, data, glitch, proposal.time)
            unmasked = glitch.subtract_from(aligned)
            power += abs(np.vdot(unmasked, data)) ** 2 / np.vdot(unmasked, aligned).real
            glitches.append(glitch)
        # The proposal can miss a fifth of the signal power, and more for louder signals.
        score = power / 2 * (1 + min(0.25, power / 1000))
        return score - MIN_OCCAM_PENALTY + self._sum_log_evidence(glitches), proposal, glitches

    def _align_template(
        self, template: np.ndarray, data: np.ndarray, glitch: Glitch, approximate_time: float
    ) -> np.ndarray:
        """Shift `template` to its best time given `glitch`, within the light travel time of
        `approximate_time`."""
        segment, max_shift = self.segment, compute_max_travel_time(self.segment.detectors) + 0.005
        times = approximate_time + np.arange(-max_shift, max_shift, 1 / 2048)
        phasors = compute_delay_phasors(segment.frequencies[segment.signal_bins], times)
        shifted = template[segment.signal_bins] * phasors
        overlaps = shifted @ glitch.subtract_from(data)[segment.signal_bins].conj()
        masked_power = (np.abs(shifted @ glitch.projector[:, segment.signal_bins].T) ** 2).sum(1)
        total_power = np.linalg.norm(template) ** 2
        best = times[(np.abs(overlaps) ** 2 / (1.01 * total_power - masked_power)).argmax()]
        return template * compute_delay_phasors(segment.frequencies, best)

    def _compute_grid_excess(self, fit_posterior: Posterior, glitches: Sequence[Glitch]) -> float:
        """Return the amount by which the heterodyned log likelihood of the best draw exceeds the exact one,
        or 0."""
        rows = zip(glitches, self.segment.data, compute_best_signal(self.segment, fit_posterior), strict=True)
        exact = sum(
            np.vdot(glitch.subtract_from(signal), data - signal / 2).real for glitch, data, signal in rows
        )
        return max(0.0, float(fit_posterior.extrinsic.log_likelihood[fit_posterior.best_index] - exact))

    def _update_glitch_only_fits(self, glitches: Sequence[Glitch]) -> None:
        """Offer wavelets from the joint fit to the glitch-only fit, so that they do not count for
        the merger."""
        for row, (glitch, data) in enumerate(zip(glitches, self.segment.data, strict=True)):
            if glitch.wavelets:
                alternatives = (
                    self.glitch_only_fits[row],
                    glitch,
                    self._fit_glitch(row, data, glitch.wavelets),
                )
                self.glitch_only_fits[row] = max(alternatives, key=lambda fit: fit.compute_log_evidence(data))

    def _fit_glitch(
        self,
        row: int,
        data: np.ndarray,
        start: Sequence[Wavelet] = (),
        template: np.ndarray | None = None,
        grow: bool = True,
    ) -> Glitch:
        fit = GlitchFit(data, self.segment.line_gain[row], self.segment.seconds, start, template)
        return fit.run() if grow else fit.get_glitch()

    def _get_filter_power(self, row: int, glitch: Glitch) -> np.ndarray:
        key = row, glitch.wavelets
        if key not in self._powers:
            cleaned = glitch.subtract_from(self.segment.data[row])
            self._powers[key] = proposals.compute_filter_power(self._bank.filters[row], cleaned, self.segment)
        return self._powers[key]

    def _sum_log_evidence(self, glitches: Sequence[Glitch]) -> float:
        return sum(
            each.compute_log_evidence(data) for each, data in zip(glitches, self.segment.data, strict=True)
        )


def compute_best_signal(segment: Segment, fit_posterior: Posterior) -> np.ndarray:
    """Return the maximum-likelihood draw as whitened spectra (detectors, bins) of `segment`."""
    premerger_seconds = fit_posterior.extrinsic.times[fit_posterior.best_index].min() - segment.data_start
    return (
        fit_posterior.generate_spectra(
            np.array([fit_posterior.best_index]), segment.frequencies, premerger_seconds
        )[0]
        * segment.gain
    )


def refit_glitches(
    segment: Segment, fit_posterior: Posterior, starts: Sequence[Sequence[Wavelet]]
) -> list[Glitch]:
    """Fit each detector's glitches to the residual of the best signal, from its wavelets in `starts`."""
    glitches = []
    rows = zip(
        segment.data, compute_best_signal(segment, fit_posterior), segment.line_gain, starts, strict=True
    )
    for data, signal, line_gain, start in rows:
        glitch = GlitchFit(data - signal, line_gain, segment.seconds, start, template=signal).run()
        snr = np.linalg.norm(signal)
        overlaps_signal = np.abs(glitch.shapes.conj() @ signal) > MIN_SIGNAL_OVERLAP * snr
        is_waveform_error = overlaps_signal & (
            np.abs(glitch.estimate_amplitudes(data - signal)) < WAVEFORM_ERROR * snr
        )
        if is_waveform_error.any():
            retained = list(compress(glitch.wavelets, ~is_waveform_error))
            glitch = GlitchFit(data - signal, line_gain, segment.seconds, retained).get_glitch()
        glitches.append(glitch)
    return glitches
