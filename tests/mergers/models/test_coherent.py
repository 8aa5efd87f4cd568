import math

import numpy as np
import pytest
import torch
from configs import create_stage
from pycbc.filter import matched_filter
from pycbc.types import FrequencySeries

from denoise import checkpoint
from denoise.mergers import shipped
from denoise.mergers.dsp.whitening import compute_windowed_spectrum
from denoise.mergers.models.coherent.beams import DETECTOR_ORDERS, LAG_SECONDS
from denoise.mergers.models.coherent.filters import FILTER_BINS, FILTER_FREQUENCIES
from denoise.mergers.models.coherent.kernels import apply_grouped_linear, convert_to_real_matrix
from denoise.mergers.models.coherent.proposals import PROPOSAL_RATE_HZ
from denoise.mergers.search.matched_filter import MatchedFilter
from denoise.mergers.sim.templates import get_template_bank


@pytest.fixture(scope="module")
def network():
    return checkpoint.load(shipped.PREDICT_CHECKPOINT).requires_grad_(False)


@pytest.fixture(scope="module")
def loud_batch(network):
    """Mergers of about twice the usual SNR, and noise."""
    data = create_stage("coherent", "data.signals.test=32").data
    data.source.loudness = 2.5
    return data.load_block("test", 0) | next(data.iterate_blocks("test", torch.device("cpu")))


def test_the_readout_is_each_filters_correlation_with_the_data(network, loud_batch):
    spectra = torch.fft.rfft(loud_batch["input"][:2], norm="ortho")[..., FILTER_BINS]
    activations = network.trunk(spectra, network.preprocessing.asd)
    times = (activations.proposals.step[..., None] + activations.proposals.offset) / PROPOSAL_RATE_HZ
    for reference, order in enumerate(DETECTOR_ORDERS):
        for output, detector, lags in zip(activations.outputs, order, LAG_SECONDS, strict=True):
            products = (
                spectra[:, detector, None, None]
                * activations.filters[detector, activations.proposals.filter[:, reference]]
            )
            phasors = torch.exp(
                2j * math.pi * (times[:, reference, ..., None] + lags)[..., None] * FILTER_FREQUENCIES
            )
            expected = math.sqrt(2) * (products[..., None, :] * phasors).sum(-1)
            # Summing over groups of bins may cost up to 1% of the SNR.
            assert (
                torch.cosine_similarity(
                    *(torch.view_as_real(z).flatten() for z in (output[:, reference], expected)), 0
                )
                > 0.99
            )
            assert output[:, reference].norm().item() == pytest.approx(expected.norm().item(), rel=0.04)


def test_real_matrix_product_matches_numpys_complex_product():
    values, matrix = torch.randn(2, 300, 3, 40, dtype=torch.cfloat), torch.randn(3, 7, 40, dtype=torch.cfloat)
    weights = torch.stack([convert_to_real_matrix(each).flatten(0, 1) for each in matrix])
    product = apply_grouped_linear(torch.view_as_real(values).flatten(-2), weights)
    expected = np.einsum("abgn,gmn->abgm", values.numpy(), matrix.numpy())
    np.testing.assert_allclose(product.numpy().view(np.complex64), expected, atol=1e-4)


def test_apply_adjoint_is_the_adjoint_of_the_readout(network, loud_batch):
    spectra = torch.fft.rfft(loud_batch["input"][:2], norm="ortho")[..., FILTER_BINS]
    activations = network.trunk(spectra, network.preprocessing.asd)
    outputs = torch.cat(activations.outputs, -1)
    adjoint = network.trunk.readout.apply_adjoint(outputs, activations.filters, activations.proposals)
    # The forward pass averages the filter over each high-frequency group, and the adjoint does not.
    inner = torch.vdot(adjoint.flatten(), spectra.flatten()).item()
    assert inner == pytest.approx(outputs.norm().item() ** 2, rel=0.01)


def test_shipped_network_recovers_time_and_waveform_and_suppresses_noise(network, loud_batch):
    ranking = network.detect(loud_batch["input"])
    recovered = network.denoise(loud_batch["input"], ranking).flatten(1)
    clear, noise = loud_batch["snr"] > 12, loud_batch["label"] == 0
    assert ranking.logit[clear].min() > ranking.logit[noise].max()
    assert (ranking.merger_time - loud_batch["merger_time"])[clear].abs().median() < 0.003
    assert torch.cosine_similarity(recovered, loud_batch["signal"].flatten(1))[clear].median() > 0.94
    assert (recovered.norm(dim=1) / loud_batch["snr"])[clear].median() == pytest.approx(1, abs=0.1)
    assert recovered[noise].norm(dim=1).median() < 1.5


def test_a_score_does_not_depend_on_the_rest_of_the_batch(network, loud_batch):
    torch.testing.assert_close(
        network(loud_batch["input"])[5:6], network(loud_batch["input"][5:6]), atol=1e-3, rtol=1e-4
    )


def test_accelerator_path_keeps_tensors_on_the_device():
    network = checkpoint.load(shipped.PREDICT_CHECKPOINT).to("meta")
    spectra, asd = torch.zeros(5, 3, 768, dtype=torch.cfloat, device="meta"), network.preprocessing.asd
    ranking = network.ranking_statistic(network.trunk(spectra, asd))
    waveform = network.local_fit(spectra, asd, ranking.merger_time)
    assert (ranking.logit.shape, waveform.shape, waveform.is_meta) == ((5,), (5, 3, 2048), True)


def test_noncoincident_detectors_score_lower(network, loud_batch):
    series = loud_batch["input"][loud_batch["signal"][:, :2].norm(dim=2).amin(1) > 7, :2]
    late = torch.stack([series[:, 0], series[:, 1].roll(60, -1)], 1)
    assert (network(late) < network(series)).all()


def test_the_matched_filter_matches_pycbc(network, loud_batch):
    asd, bank = network.preprocessing.asd, get_template_bank("g2net", 12)
    actual = MatchedFilter(bank, asd, (1.47, 1.83)).compute_snr(
        network.preprocessing(loud_batch["strain"])[0, :2], torch.tensor([3])
    )
    template = FrequencySeries(bank.spectra[3].numpy().astype(complex), 0.5)
    data = FrequencySeries(
        compute_windowed_spectrum(loud_batch["strain"][0, 1].double())[:1025].numpy() / 2048, 0.5
    )
    psd = FrequencySeries(asd[1, :1025].double().numpy() ** 2, 0.5)
    np.testing.assert_allclose(
        actual[1, 0], matched_filter(template, data, psd, 20, 500.4).numpy(), atol=0.01
    )


def test_the_matched_filter_recovers_one_of_its_templates(network):
    search = MatchedFilter(get_template_bank("g2net", 12), network.preprocessing.asd, (1.47, 1.83))
    phasors = torch.exp(-2j * math.pi * torch.tensor([[1650], [1656]]) * torch.arange(1024) / 2048)
    signal = torch.fft.irfft(
        search.templates[:, 4] * phasors * torch.tensor([[7j], [-5]]), 2048, norm="ortho"
    )
    match = search(signal[None])
    assert match.score.item() == pytest.approx(
        signal.square().sum().item() + search.prior_term[4].item(), rel=1e-3
    )
    torch.testing.assert_close(match.waveform[0], signal, atol=1e-3, rtol=0)
