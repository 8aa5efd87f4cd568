"""Detection of a merger in conditioned strain, followed by sampling of its full posterior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from denoise.mergers.recovery import posterior
from denoise.mergers.recovery.conditioning import ConditionedStrain, extract_segment
from denoise.mergers.recovery.glitches import Glitch, GlitchFit
from denoise.mergers.recovery.grid import TAPER_FRACTION
from denoise.mergers.recovery.hypotheses import Candidate, HypothesisTest, compute_best_signal, refit_glitches
from denoise.mergers.recovery.network import NetworkFilters
from denoise.mergers.recovery.posterior import Posterior
from denoise.mergers.recovery.segment import BAND_HZ, SAMPLE_RATE_HZ, TIME_WINDOW_SECONDS, Segment

SECONDS_BEFORE, SECONDS_AFTER = 3, 1
"""Window around the requested time in which mergers are separated from glitches, and glitches are
subtracted."""
DETECTION_LOG_ODDS = 4.0
"""Detection threshold. Real noise exceeds 3 in more than 1% of trials."""
MAX_MASKED_FRACTION_CHANGE = 0.02
"""Sampling is repeated if refitted glitches change the masked fraction of the signal power by more
than this."""


@dataclass(frozen=True)
class InferenceResult:
    """The glitches, the detection statistic and the posterior at one time."""

    segment: Segment
    """Contains the whole signal. Any neighboring merger has been subtracted from its data."""
    glitches: Sequence[Glitch]
    log_odds: float
    """Log odds of a merger against noise and glitches; −inf if no candidate passed the preselection."""
    posterior: Posterior | None
    """None unless a merger is detected."""
    neighbor_time: float | None
    """GPS time of a merger outside the searched window, which is neither reported as the result nor
    subtracted."""


def run_inference(
    conditioned: Sequence[ConditionedStrain], at: float, network: NetworkFilters, rng: np.random.Generator
) -> InferenceResult:
    """Test for a merger within `TIME_WINDOW_SECONDS` of the GPS time `at`, and sample its posterior if it
    is detected."""
    segment = extract_segment(
        conditioned,
        round(at * SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ - SECONDS_BEFORE,
        SECONDS_BEFORE + SECONDS_AFTER,
    )
    hypotheses = HypothesisTest(segment, network, rng)
    candidate = hypotheses.find_best_merger(at - segment.start)
    neighbor, neighbor_time = _find_neighbor(hypotheses, at - segment.start, candidate, rng), None
    if neighbor is not None:
        neighbor_time = segment.start + neighbor.to_proposal().time
        segment = replace(segment, data=segment.data - compute_best_signal(segment, neighbor))
        hypotheses = HypothesisTest(segment, network, rng)
        candidate = hypotheses.find_best_merger(at - segment.start)
    log_odds = -math.inf if candidate is None else candidate.log_odds
    if candidate is None or log_odds < DETECTION_LOG_ODDS:
        glitches, residual = hypotheses.glitch_only_fits, segment.data
        # A marginal candidate is not reported, but it must not be subtracted as a glitch.
        if candidate is not None and log_odds > 0:
            glitches = list(candidate.glitches)
            residual = segment.data - compute_best_signal(segment, candidate.posterior)
        return InferenceResult(
            segment, _select_significant_glitches(segment, residual, glitches), log_odds, None, neighbor_time
        )

    aligned_posterior, glitches = candidate.posterior, list(candidate.glitches)
    seconds = fft.next_fast_len(
        math.ceil(aligned_posterior.compute_duration(BAND_HZ[0]) / (1 - TAPER_FRACTION) + TIME_WINDOW_SECONDS)
        + SECONDS_AFTER,
        real=True,
    )
    if seconds > segment.seconds and neighbor is None:
        extension_seconds = seconds - segment.seconds
        segment = extract_segment(conditioned, segment.start - extension_seconds, seconds)
        aligned_posterior = aligned_posterior.shift_times(extension_seconds)
        starts = [
            [wavelet._replace(time=wavelet.time + extension_seconds) for wavelet in glitch.wavelets]
            for glitch in glitches
        ]
        glitches = refit_glitches(segment, aligned_posterior, starts)
    aligned_posterior = posterior.sample_posterior(
        segment, glitches, aligned_posterior.to_tempered_proposal(), posterior.EXPLORATION_CONFIG, rng
    )
    full_posterior, glitches = _sample_precessing(segment, aligned_posterior, glitches, rng)
    glitches = _select_significant_glitches(
        segment, segment.data - compute_best_signal(segment, full_posterior), glitches
    )
    return InferenceResult(segment, glitches, log_odds, full_posterior, neighbor_time)


def _find_neighbor(
    hypotheses: HypothesisTest, at: float, candidate: Candidate | None, rng: np.random.Generator
) -> Posterior | None:
    """Return the posterior of a merger more than `TIME_WINDOW_SECONDS` from `at`, if it has higher odds than
    `candidate`."""
    if not any(glitch.wavelets for glitch in hypotheses.glitch_only_fits):
        return None
    time = hypotheses.find_loudest_time()
    other = hypotheses.find_best_merger(time) if abs(time - at) > TIME_WINDOW_SECONDS else None
    if (
        other is None
        or other.log_odds < DETECTION_LOG_ODDS
        or abs(other.posterior.to_proposal().time - at) <= TIME_WINDOW_SECONDS
    ):
        return None
    if candidate is not None and candidate.log_odds > other.log_odds:
        return None
    return posterior.sample_posterior(
        hypotheses.segment, other.glitches, other.posterior.to_proposal(), posterior.PRECESSING_CONFIG, rng
    )


def _sample_precessing(
    segment: Segment, aligned_posterior: Posterior, glitches: Sequence[Glitch], rng: np.random.Generator
) -> tuple[Posterior, list[Glitch]]:
    """Sample with precession and higher modes, and drop the wavelets that only compensated for
    their absence."""
    full_posterior = posterior.sample_posterior(
        segment, glitches, aligned_posterior.to_tempered_proposal(), posterior.PRECESSING_CONFIG, rng
    )
    best_signal = compute_best_signal(segment, full_posterior)
    refitted = refit_glitches(segment, full_posterior, [glitch.wavelets for glitch in glitches])
    if (
        abs(_compute_masked_fraction(refitted, best_signal) - _compute_masked_fraction(glitches, best_signal))
        > MAX_MASKED_FRACTION_CHANGE
    ):
        full_posterior = posterior.sample_posterior(
            segment, refitted, full_posterior.to_proposal(), posterior.RESAMPLING_CONFIG, rng
        )
    return full_posterior, refitted


def _select_significant_glitches(
    segment: Segment, residual: np.ndarray, glitches: Sequence[Glitch]
) -> list[Glitch]:
    """Refit each detector's significant wavelets inside the glitch window to its `residual`."""
    earliest, selected = segment.seconds - SECONDS_BEFORE - SECONDS_AFTER, []
    for data, line_gain, glitch in zip(residual, segment.line_gain, glitches, strict=True):
        nearby = [wavelet for wavelet in glitch.significant_wavelets if wavelet.time >= earliest]
        selected.append(GlitchFit(data, line_gain, segment.seconds, nearby).get_glitch())
    return selected


def _compute_masked_fraction(glitches: Sequence[Glitch], signals: np.ndarray) -> float:
    """Return the fraction of the power in `signals` that the glitch model can absorb."""
    projections = [glitch.projector @ signal for glitch, signal in zip(glitches, signals, strict=True)]
    return float((np.linalg.norm(np.concatenate(projections)) / np.linalg.norm(signals)) ** 2)
