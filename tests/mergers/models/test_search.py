import math

import numpy as np
import pytest
import torch
from configs import create_stage
from pycbc.filter import matched_filter
from pycbc.types import FrequencySeries

from denoise import DenoiseError, checkpoint
from denoise.mergers import shipped
from denoise.mergers.models.coherent.filters import FILTER_BINS, FILTER_FREQUENCIES
from denoise.mergers.models.coherent.kernels import apply_real_matrix
from denoise.mergers.models.search.coincidence import UPSAMPLED_RATE_HZ, get_snippet_offsets
from denoise.mergers.models.search.mass_prior import compute_mass_prior
from denoise.mergers.models.search.snr_series import SAMPLES_PER_TIME_BIN, SNR_RATE_HZ, apply_filters
from denoise.mergers.sim.glitches import GLITCH_PROBABILITIES, draw_glitch


@pytest.fixture(scope="module")
def network():
    return checkpoint.load(shipped.SCAN_CHECKPOINT).requires_grad_(False)


@pytest.fixture(scope="module")
def batch():
    return create_stage("coherent_scan", "data.signals.test=48").data.load_block("test", 0)


def test_the_interpolated_snr_is_pycbcs_matched_filter(network, batch):
    filter_index = (network.log_chirp_mass[:, 0] - math.log(25)).abs().argmin()
    template_filter = network.filters(batch["asd"])[0][0, filter_index]
    spectrum = torch.randn(768, dtype=torch.cfloat, generator=torch.Generator().manual_seed(0))
    time_bin, steps = 150, get_snippet_offsets(2)
    snippet = apply_filters(spectrum, template_filter)[time_bin * SAMPLES_PER_TIME_BIN + steps]
    actual = apply_real_matrix(snippet[None], network.coincidence.interpolator2)[0].numpy()

    bins = 4 * UPSAMPLED_RATE_HZ + 1  # PyCBC's output then has four samples per upsampled index
    template, data = (
        np.pad(x.numpy(), (FILTER_BINS.start, bins - FILTER_BINS.stop))
        for x in (template_filter.conj().resolve_conj(), spectrum)
    )
    expected = matched_filter(*(FrequencySeries(x.astype(complex), 0.5) for x in (template, data))).numpy()
    middle = round(
        (time_bin * SAMPLES_PER_TIME_BIN + (SAMPLES_PER_TIME_BIN - 1) / 2)
        / SNR_RATE_HZ
        * 4
        * UPSAMPLED_RATE_HZ
    )
    expected = expected[middle + 4 * (np.arange(len(actual)) - len(actual) // 2)]
    # The network omits the heterodyne's phase at the time bin, which is common to all detectors.
    phasor = np.exp(2j * np.pi * FILTER_FREQUENCIES[0].item() * (middle / 4 / UPSAMPLED_RATE_HZ))
    np.testing.assert_allclose(actual * phasor, expected, atol=0.15)


@pytest.mark.parametrize("detectors", [2, 3])
def test_the_shipped_network_finds_mergers_and_their_times_and_not_glitches(network, batch, detectors):
    candidates = network.find_candidates(batch["input"][:, :detectors], batch["asd"])
    snr = batch["signal"][:, :2].norm(dim=2)
    clear, noise = snr.amin(1) > 6.5, batch["label"] == 0
    assert candidates.score[clear].quantile(0.2) > 12 > candidates.score[noise].max()
    assert (candidates.time[:, 0] - batch["merger_time"])[clear].abs().median() < 0.004
    assert (candidates.snr[:, :2] / snr)[clear].median() == pytest.approx(1, abs=0.08)


def test_noncoincident_detectors_score_lower(network, batch):
    series = batch["input"][batch["signal"][:, :2].norm(dim=2).amin(1) > 7, :2]
    late = torch.stack([series[:, 0], series[:, 1].roll(60, -1)], 1)
    assert (network.score(series, batch["asd"]) - network.score(late, batch["asd"])).median() > 8


def test_mass_prior_is_weighted_by_sensitive_volume(network):
    kept, log_prior = compute_mass_prior(network.log_prior, network.log_chirp_mass, (7, 50))
    mass1, mass2 = np.random.default_rng(0).uniform(7, 50, (2, 100_000))
    chirp_mass = (mass1 * mass2) ** 0.6 / (mass1 + mass2) ** 0.2
    expected = np.average(np.log(chirp_mass), weights=chirp_mass**2.5)
    assert (log_prior.exp() @ network.log_chirp_mass[kept, 0]).item() == pytest.approx(expected, abs=0.08)
    assert log_prior.exp().sum().item() == pytest.approx(1, abs=0.002)
    assert len(kept) < len(network.log_prior)
    with pytest.raises(DenoiseError, match="chirp masses of"):
        compute_mass_prior(network.log_prior, network.log_chirp_mass, (1, 2))


@pytest.mark.parametrize("kind", GLITCH_PROBABILITIES, ids=lambda kind: kind.__name__)
def test_every_kind_of_glitch_is_finite_and_stays_in_the_band(kind, monkeypatch):
    monkeypatch.setattr("denoise.mergers.sim.glitches.GLITCH_PROBABILITIES", {kind: 1.0})
    rng, frequency = np.random.default_rng(0), np.arange(1025) / 2
    gain = ((frequency > 45) & (frequency < 220)) / (1 + (40 / frequency.clip(1)) ** 4)
    for _ in range(20):
        glitch = draw_glitch(np.arange(2048) / 1024 - rng.uniform(0, 2), gain, rng)
        assert 6.49 < np.linalg.norm(glitch) < 3001
        assert np.abs(np.fft.rfft(glitch))[gain == 0].max() < 1e-6


def test_virgo_glitch_neither_vetoes_a_merger_nor_causes_a_false_alarm(network, batch):
    time = (torch.arange(2048) / 1024 - batch["merger_time"].clamp_min(1.5)[:, None] - 0.01) / 0.006
    blip = time * torch.exp(-time.square())
    with_glitch = batch["input"].clone()
    with_glitch[:, 2] += 11 * blip / blip.norm(dim=1, keepdim=True)
    with_virgo, without = (
        network.score(series, batch["asd"]) for series in (with_glitch, with_glitch[:, :2])
    )
    assert with_virgo[without > 15].min() > 10
    assert with_virgo[batch["label"] == 0].max() < 12
