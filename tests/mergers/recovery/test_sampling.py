import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from denoise.mergers.dsp.time_shift import compute_delay_phasors
from denoise.mergers.physics import waveforms
from denoise.mergers.physics.detectors import compute_antenna_patterns, compute_geocenter_delays
from denoise.mergers.recovery import binaries, sky
from denoise.mergers.recovery.glitches import GlitchFit
from denoise.mergers.recovery.likelihood import MAX_TIME_OFFSET_SECONDS, Likelihood
from denoise.mergers.recovery.sampling import (
    KernelMixture,
    Sampler,
    compute_effective_size,
    resample_systematic,
    temper_weights,
)
from denoise.mergers.recovery.segment import TIME_WINDOW_SECONDS, Segment, get_band_frequencies
from denoise.mergers.recovery.wavelets import Wavelet


@given(st.lists(st.floats(1e-6, 1), min_size=1, max_size=20), st.integers(1, 200))
def test_systematic_resampling_is_proportional_to_the_weights(weights, count):
    probabilities = np.array([weights, weights[::-1]])
    for row, drawn in zip(
        probabilities, resample_systematic(probabilities, count, np.random.default_rng(0)), strict=True
    ):
        assert np.abs(np.bincount(drawn, minlength=len(row)) - count * row / row.sum()).max() <= 1


@given(st.floats(0.01, 1e4))
def test_tempering_reaches_the_minimum_effective_size(spread):
    weights = temper_weights(spread * np.random.default_rng(0).standard_normal(500), 40)
    assert compute_effective_size(np.log(weights + 1e-300)) > 37


def test_sampler_recovers_a_curved_posterior_and_its_evidence():
    def log_likelihood(points):
        x, y = points[:, :2].T
        return stats.norm.logpdf(y - x**2 / 2, 0, 0.1) + stats.norm.logpdf(points[:, 4], 1, 0.5)

    def log_prior(points):
        return stats.norm.logpdf(points).sum(1)

    rng = np.random.default_rng(0)
    brute_force = rng.standard_normal((500_000, 5))
    brute_force_weights = log_likelihood(brute_force)
    sampler = Sampler(
        log_prior, log_likelihood, KernelMixture(brute_force[:300], np.ones(300), np.zeros(4), rng), rng
    )
    for _ in range(8):
        sampler.run_round(10)
    evidence = special.logsumexp(brute_force_weights) - np.log(len(brute_force))
    assert special.logsumexp(sampler.log_weights) == pytest.approx(evidence, abs=0.15)
    actual = special.softmax(sampler.log_weights) @ sampler.points**2
    np.testing.assert_allclose(actual, special.softmax(brute_force_weights) @ brute_force**2, rtol=0.2)


@pytest.mark.parametrize("coordinates", [binaries.ALIGNED_DIMENSIONS, binaries.PRECESSING_DIMENSIONS])
def test_marginal_likelihood_matches_brute_force_integration(coordinates):
    """Integrate over a weak merger under a glitch, on the fine grid with the glitch's full covariance."""
    rng, names, seconds, time = np.random.default_rng(0), ("H1", "L1"), 1, 0.7
    point = np.array([[np.log(50), 0.4, 0.1, 0, 0.6, 1.2, -0.4, 0.5, 0.5]])[:, :coordinates]
    frequencies = get_band_frequencies(seconds)
    gain = np.outer([1, 0.7], (frequencies < 400) / (1 + (50 / frequencies) ** 5))
    face_on = binaries.generate_face_on(point, frequencies)
    if coordinates == binaries.ALIGNED_DIMENSIONS:
        harmonics = waveforms.apply_inclination(face_on, binaries.compute_cos_inclination(point))[0]
    else:
        harmonics = binaries.generate_harmonics(point, frequencies, np.ones((4, len(frequencies)), bool))[0]
    norm = np.linalg.norm(face_on * gain)
    basis = harmonics.reshape(-1, len(frequencies)) * gain[:, None] / norm
    data = 4.5 * face_on * gain / norm * compute_delay_phasors(frequencies, np.array([time, time + 0.004]))
    blip = Wavelet(time - 0.005, 70, 0.5)
    data[0] += 6 * blip.compute_spectrum(frequencies)
    line_gain = np.ones_like(gain)
    glitches = [
        GlitchFit(data[row], line_gain[row], seconds, start).get_glitch()
        for row, start in enumerate([[blip], []])
    ]
    segment = Segment(names, 0, seconds, -10, data, gain, line_gain)
    actual = Likelihood(segment, glitches, point[0], time, rng)(np.repeat(point, 200, 0))[0]

    count, offsets = 300_000, np.arange(-300, 301) * sky.TIME_STEP_SECONDS
    directions = stats.uniform_direction(3).rvs(count, rng)
    patterns = compute_antenna_patterns(names, directions, rng.uniform(0, np.pi, count))
    arrivals = compute_geocenter_delays(names, directions)
    time_indices = (
        np.rint(
            (
                arrivals
                - arrivals[:, :1]
                + rng.uniform(-MAX_TIME_OFFSET_SECONDS, MAX_TIME_OFFSET_SECONDS, (count, 1))
            )
            / sky.TIME_STEP_SECONDS
        ).astype(int)
        + 300
    )
    phasors = np.exp(1j * rng.uniform(0, 2 * np.pi, (count, 1)) * waveforms.HARMONICS[: len(harmonics)])
    overlap, total_power, masked_power = np.zeros((3, count))
    for row, glitch in enumerate(glitches):
        coefficients = (
            phasors[..., None] * np.c_[patterns[:, row].real, patterns[:, row].imag][:, None]
        ).reshape(count, -1)
        shifted = basis[row] * compute_delay_phasors(frequencies, time + offsets)[:, None]
        spread = glitch.shapes.T * glitch.variances @ glitch.shapes.conj()
        weighted = np.linalg.solve(np.eye(len(frequencies)) + spread, data[row])
        overlap += (coefficients * (shifted @ weighted.conj())[time_indices[:, row]]).sum(1).real
        total_power += ((coefficients @ (basis[row] @ basis[row].conj().T)) * coefficients.conj()).sum(1).real
        for shape, variance in zip(glitch.shapes, glitch.variances, strict=True):
            masked_power += np.abs(
                (coefficients * (shifted @ shape.conj())[time_indices[:, row]]).sum(1)
            ) ** 2 / (1 + 1 / variance)
    snr = np.arange(0.25, 16, 0.5)[:, None]
    exponent = (
        snr * overlap / np.sqrt(total_power)
        - snr**2 * (1 - masked_power / total_power) / 2
        + binaries.compute_log_snr_prior(snr)
    )
    selection_weight = total_power ** (binaries.SELECTION_EXPONENT / 2) / sky.compute_mean_selection_weight(
        names, ((np.abs(face_on * gain) / norm) ** 2).sum(1)
    )
    brute_force = (
        (0.5 * np.exp(exponent).sum(0) * selection_weight).mean()
        * MAX_TIME_OFFSET_SECONDS
        / TIME_WINDOW_SECONDS
    )
    assert np.exp(actual).mean() == pytest.approx(brute_force, rel=0.12)
