"""The prior and the waveforms, against independent implementations."""

import numpy as np
import pytest
from pycbc import conversions
from pycbc.waveform import get_fd_waveform
from scipy import stats

from denoise.mergers.physics import waveforms
from denoise.mergers.recovery import binaries
from denoise.mergers.recovery.grid import HeterodyneGrid
from denoise.mergers.recovery.sampling import resample_systematic

POINT = np.array([[np.log(24.0), 0.35, 0.2, 0.1, 0.4, 1.0, -0.6, 0.3, 0.9]])


def test_prior_is_normalized_with_uniform_isotropic_spins():
    rng, count = np.random.default_rng(0), 400_000
    low, high = np.array([np.log(5), 0.08, -1, -1]), np.array([np.log(200), 1, 1, 1])
    intrinsic = rng.uniform(low, high, (count, 4))
    weights = np.exp(binaries.compute_log_prior(intrinsic)) * np.prod(high - low)
    assert weights.mean() == pytest.approx(1, abs=0.02)

    points = np.c_[
        intrinsic[resample_systematic(weights[None], 3000, rng)[0]], rng.standard_normal((3000, 5))
    ]
    aligned = binaries.compute_aligned_spins(points)
    magnitude = np.hypot(aligned, np.abs(binaries.compute_in_plane_spins(points)))
    assert stats.kstest(magnitude.ravel(), stats.uniform(0, 0.99).cdf).pvalue > 0.01
    assert stats.kstest((aligned / magnitude).ravel(), stats.uniform(-1, 2).cdf).pvalue > 0.01
    mass1, mass2 = binaries.compute_masses(points).T
    expected = [
        np.log(conversions.mchirp_from_mass1_mass2(mass1, mass2)),
        mass2 / mass1,
        conversions.chi_eff(mass1, mass2, *aligned.T),
        (aligned[:, 0] - aligned[:, 1]) / 2,
    ]
    np.testing.assert_allclose(points[:, :4].T, expected, atol=1e-12)


def test_snr_prior_is_normalized():
    snr = np.linspace(0, 500, 50_001)
    assert np.trapezoid(np.exp(binaries.compute_log_snr_prior(snr)), snr) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("phase", [0.0, 1.1])
def test_harmonics_sum_to_pycbcs_waveform(phase):
    (mass1, mass2), aligned = binaries.compute_masses(POINT)[0], binaries.compute_aligned_spins(POINT)[0]
    planar = binaries.compute_in_plane_spins(POINT)[0] * np.exp(-1j * phase)
    spins = {
        f"spin{body + 1}{axis}": values[body]
        for axis, values in zip("xyz", (planar.real, planar.imag, aligned), strict=True)
        for body in range(2)
    }
    expected = get_fd_waveform(
        approximant="IMRPhenomXPHM",
        mass1=mass1,
        mass2=mass2,
        inclination=np.arccos(binaries.compute_cos_inclination(POINT)[0]),
        coa_phase=phase,
        f_lower=18,
        f_ref=waveforms.compute_reference_frequency(mass1 + mass2),
        delta_f=0.25,
        **spins,
    )
    expected = np.array([spectrum.numpy()[80:2000:8] for spectrum in expected])
    frequencies = np.arange(20, 500, 2.0)
    harmonics = binaries.generate_harmonics(POINT, frequencies, np.ones((4, len(frequencies)), bool))[0]
    actual = np.tensordot(np.exp(1j * phase * waveforms.HARMONICS), harmonics, 1)
    assert np.linalg.norm(actual / np.linalg.norm(actual) - expected / np.linalg.norm(expected)) < 1e-3


@pytest.mark.parametrize("chirp_mass", [6.0, 24.0, 120.0])
def test_heterodyne_grid_reproduces_a_nearby_waveform(chirp_mass):
    frequencies = np.arange(20, 512, 1 / 16)
    reference = np.array([np.log(chirp_mass), 0.8, 0, 0, 2.0])
    point = reference[None] + [0.02, -0.2, 0.1, 0, 0]
    grid = HeterodyneGrid(frequencies, reference, premerger_seconds=30, harmonic_lead_seconds=0.25)
    assert len(grid.nodes) < len(frequencies) / 20
    coarse = grid.generate_harmonics(point)[0][0, 0]
    exact = waveforms.apply_inclination(
        binaries.generate_face_on(point, frequencies), binaries.compute_cos_inclination(point)
    )[0, 0]
    assert np.linalg.norm(grid.interpolate(coarse) - exact) < 5e-3 * np.linalg.norm(exact)
    inner_product = grid.project_weights((exact.conj() * grid.carrier)[:1])[0] @ coarse[0]
    assert inner_product == pytest.approx(np.linalg.norm(exact[0]) ** 2, rel=5e-3)
