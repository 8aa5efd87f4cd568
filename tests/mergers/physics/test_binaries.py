from functools import partial

import lal
import numpy as np
import pytest
from pycbc import conversions as pycbc_conversions
from pycbc.waveform import get_fd_waveform
from scipy import stats

from denoise.mergers.physics import conversions, priors, waveforms


def test_conversions_match_pycbc():
    masses = conversions.compute_component_masses(12.0, 0.4)
    assert masses[0] == pytest.approx(pycbc_conversions.mass1_from_mchirp_q(12.0, 1 / 0.4))
    assert masses[1] == pytest.approx(pycbc_conversions.mass2_from_mchirp_q(12.0, 1 / 0.4))
    seconds = conversions.compute_chirp_time(12.0, 25.0)
    assert seconds == pytest.approx(pycbc_conversions.tau0_from_mass1_mass2(*masses, 25.0))
    assert conversions.compute_chirp_frequency(12.0, seconds) == pytest.approx(25.0)


@pytest.mark.parametrize("in_volume", [False, True])
def test_inclinations_are_isotropic_or_weighted_by_volume(in_volume):
    prior = priors.BinaryPrior(
        partial(priors.draw_uniform_masses, (7, 50)),
        partial(priors.draw_uniform_spin, (0, 0.9), False),
        in_volume=in_volume,
    )
    rng = np.random.default_rng(0)
    binaries = [prior.draw_binary(rng) for _ in range(1000)]
    grid = np.linspace(-1, 1, 2001)
    cdf = np.cumsum((1 + 6 * grid**2 + grid**4) ** (1.5 * in_volume))
    cosines = np.cos([binary["inclination"] for binary in binaries])
    assert stats.kstest(cosines, lambda x: np.interp(x, grid, cdf / cdf[-1])).pvalue > 0.01
    assert all(7 <= binary["mass2"] <= binary["mass1"] <= 50 for binary in binaries)
    assert {"spin1x", "spin2y"} <= binaries[0].keys() - prior.draw_binary(rng, precessing=False).keys()


def test_both_generators_match_pycbc():
    binary = {"mass1": 30.0, "mass2": 20.0, "spin1z": 0.3, "spin2z": -0.2, "inclination": 0.8}
    pair = get_fd_waveform(approximant="IMRPhenomXAS", delta_f=0.5, f_lower=20, f_ref=40.6, **binary)
    expected = np.array([spectrum.numpy()[40:600] for spectrum in pair])
    on_grid = waveforms.generate_polarizations("IMRPhenomXAS", binary | {"f_ref": 40.6}, 2, (20, 300))
    assert on_grid.shape == (2, 601)
    np.testing.assert_allclose(on_grid[:, 40:600], expected, rtol=1e-6)

    face_on = waveforms.generate_face_on(
        np.array([[30.0, 20]]), np.array([[0.3, -0.2]]), np.arange(40, 600) / 2
    )
    inclined = waveforms.apply_inclination(face_on, np.cos([0.8]))[0, 0].astype(complex)
    ratio = inclined * waveforms.REFERENCE_DISTANCE_METERS / (1e6 * lal.PC_SI) / expected
    assert abs(ratio[0, 0]) == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(ratio, ratio[0, 0], atol=1e-4)
