import numpy as np
import pytest
import torch
from pycbc.detector import Detector
from pycbc.waveform import get_td_waveform

from denoise.errors import DenoiseError
from denoise.mergers.constants import DETECTORS
from denoise.mergers.data.injections import DesignNoise, Injections
from denoise.mergers.dsp.spectrum import estimate_mean_asd
from denoise.mergers.models import Whitener
from denoise.mergers.sim.approximant_check import check_approximant
from denoise.mergers.sim.detectors import DESIGN_CURVES, GPS_TIME, compute_sky_response, get_design_asd
from denoise.mergers.sim.injection import apply_response, stack_antenna_patterns, synthesize_strain
from denoise.mergers.sim.populations import POPULATIONS
from denoise.mergers.sim.waveforms import generate_stored_waveform, get_waveform_bank

SIGNALS = {"train": 64, "val": 24, "test": 24}


def test_projection_matches_pycbc_in_the_time_domain():
    binary, sky = {"mass1": 35, "mass2": 25, "inclination": 0.9, "coa_phase": 0.0}, (1.1, -0.4, 0.7)
    plus, cross = get_td_waveform(approximant="IMRPhenomXAS", delta_t=1 / 2048, f_lower=12, **binary)
    plus.start_time = cross.start_time = plus.start_time + GPS_TIME
    at_h1 = GPS_TIME + Detector("H1").time_delay_from_earth_center(*sky[:2], GPS_TIME)
    expected = []
    for name in DETECTORS:
        projected = Detector(name).project_wave(plus, cross, *sky)
        time = np.arange(len(projected)) / 2048 + float(projected.start_time - GPS_TIME) - (at_h1 - GPS_TIME)
        expected.append(np.interp(np.arange(4096) / 2048 - 1.6, time, projected.numpy(), right=0))

    response = compute_sky_response(*np.array(sky)[:, None])
    spectra = apply_response(
        torch.from_numpy(generate_stored_waveform("IMRPhenomXAS", binary)).cfloat()[None],
        stack_antenna_patterns(response),
    )
    actual = synthesize_strain(spectra, 1.6 + torch.from_numpy(response.delay))[0]

    whitener = Whitener(DETECTORS)
    whitener.asd.copy_(DesignNoise().asd)
    expected_spectrum = whitener.compute_spectrum(torch.tensor(np.array(expected)).float())
    # PyCBC's two domains define the phase at different frequencies, which adds a common phase.
    overlap = (
        torch.vdot(expected_spectrum.flatten(), whitener.compute_spectrum(actual).flatten()).abs()
        / expected_spectrum.norm() ** 2
    )
    assert overlap == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(("population", "network"), [("g2net", 3), ("paper", 2)])
def test_whitened_signals_have_the_drawn_snr(population, network):
    source = Injections(DesignNoise(), population, "IMRPhenomXAS", SIGNALS, with_negatives=True)
    batch = source.load("train", np.arange(128), DETECTORS, np.random.default_rng(0))
    whitener = Whitener(DETECTORS)
    whitener.asd.copy_(source.asd)
    norms = whitener(batch["signal"])[:, :network].flatten(1).norm(dim=1)
    untapered = (batch["label"] == 1) & (batch["merger_time"] < 1.78)
    assert (norms / batch["snr"])[untapered].median() == pytest.approx(1, abs=0.01)
    assert not norms[batch["label"] == 0].any()


def test_noise_matches_its_asd_and_is_not_periodic():
    noise = DesignNoise().draw_noise("train", 256, DETECTORS, np.random.default_rng(0))
    curves = torch.stack([get_design_asd(name)[::8] for name in DESIGN_CURVES])
    assert (estimate_mean_asd([noise], 2048) / curves)[:, 60:1000].mean(1).tolist() == pytest.approx(
        [1] * 3, abs=0.01
    )
    _, with_next, with_last = torch.corrcoef(noise[:, 0, [0, 1, -1]].T * 1e21)[0]
    assert abs(with_last) < 0.2 < 0.5 < with_next


def test_default_chirp_mass_quartiles_match_g2net():
    rng = np.random.default_rng(0)
    primary, secondary = np.transpose([POPULATIONS["g2net"].draw_masses(rng) for _ in range(4000)])
    chirp_mass = (primary * secondary) ** 0.6 / (primary + secondary) ** 0.2
    assert np.quantile(chirp_mass, [0.25, 0.5, 0.75]) == pytest.approx([15, 19, 23], abs=0.8)


def test_splits_share_no_waveform():
    banks = Injections(DesignNoise(), "g2net", "IMRPhenomXAS", SIGNALS, with_negatives=True).banks
    assert len({row.tobytes() for bank in banks.values() for row in bank}) == sum(SIGNALS.values())


@pytest.mark.parametrize(
    ("approximant", "message"),
    [
        ("IMRPhenomZZ", "no approximant 'IMRPhenomZZ'"),
        ("IMRPhenomD_INTERP", "no approximant"),
        ("SpinTaylorT4Fourier", "crashes in LALSimulation"),
        ("TaylorF2", "ms off the merger time"),
    ],
)
def test_unusable_approximant_is_rejected(approximant, message):
    with pytest.raises(DenoiseError, match=message):
        get_waveform_bank("g2net", approximant, 2, 0)


def test_time_domain_approximant_matches_the_reference():
    check_approximant("SEOBNRv4_opt", "paper")
    binary = {"mass1": 35, "mass2": 25, "spin1z": 0.4, "inclination": 0.9}
    actual, reference = (
        generate_stored_waveform(name, binary)[0, 75:] for name in ("SEOBNRv4_opt", "IMRPhenomXAS")
    )
    overlap = np.abs(np.fft.ifft(actual * reference.conj(), 3072 * 4, norm="forward"))
    assert overlap.max() / np.linalg.norm(reference) ** 2 == pytest.approx(1, abs=0.03)
    assert min(overlap.argmax(), len(overlap) - overlap.argmax()) / 4096 < 0.003
