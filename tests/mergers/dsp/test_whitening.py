import numpy as np
import pytest
import torch
from pycbc.filter import sigma
from pycbc.noise import noise_from_psd
from pycbc.psd import aLIGODesignSensitivityT1800044 as design_psd
from pycbc.types import FrequencySeries, TimeSeries
from pycbc.waveform import get_fd_waveform
from scipy.signal import periodogram as scipy_periodogram
from scipy.signal.windows import tukey

from denoise.mergers.dsp.matched_filter import compute_optimal_snr
from denoise.mergers.dsp.spectrum import compute_tukey_periodograms, estimate_mean_asd
from denoise.mergers.dsp.whitening import convert_to_series, whiten_samples

PSD = design_psd(2049, 0.5, 10)
ASD = torch.from_numpy(np.sqrt(PSD.numpy())).float()


@pytest.fixture(scope="module")
def noise():
    series = noise_from_psd(4096 * 200, 1 / 2048, design_psd(16385, 1 / 16, 10), seed=1)
    return torch.from_numpy(series.numpy().reshape(200, 1, 4096))


def test_whitening_matches_pycbc(noise):
    strain = noise[0, 0].numpy()
    spectrum = TimeSeries((strain - strain.mean()) * tukey(4096, 0.2), 1 / 2048).to_frequencyseries()
    band = np.where((PSD.sample_frequencies >= 20) & (PSD.sample_frequencies <= 500), PSD, np.inf)
    expected = (spectrum / FrequencySeries(np.sqrt(band), 0.5)).to_timeseries().numpy()[::2] * np.sqrt(
        2 / 1024
    )
    actual = convert_to_series(whiten_samples(noise[0].float(), ASD[None], 2048, 1025))[0]
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_periodogram_matches_scipy_although_its_values_underflow_float32(noise):
    expected = scipy_periodogram(noise[0, 0].numpy(), 2048, tukey(4096, 0.2))[1]
    np.testing.assert_allclose(
        compute_tukey_periodograms(noise[0, 0], 2048)[40:1000], expected[40:1000], rtol=1e-3
    )


def test_mean_asd_matches_the_true_asd(noise):
    ratio = estimate_mean_asd(noise.float().split(64), 2048)[0, 50:1000] / ASD[50:1000]
    assert ratio.mean() == pytest.approx(1, abs=0.01)
    assert ratio.std() < 0.05


def test_snr_matches_pycbc_and_is_the_norm_of_the_whitened_signal():
    plus, _ = get_fd_waveform(
        approximant="IMRPhenomXAS", mass1=40, mass2=30, delta_f=0.5, f_lower=20, distance=900
    )
    plus.resize(2049)
    expected = sigma(plus, PSD, 20, 500)
    assert compute_optimal_snr(torch.from_numpy(plus.numpy()).cfloat(), ASD, 2) == pytest.approx(
        expected, rel=1e-3
    )
    strain = torch.from_numpy(plus.cyclic_time_shift(1.6).to_timeseries().numpy()).float()
    assert convert_to_series(whiten_samples(strain, ASD, 2048, 1025)).norm() == pytest.approx(
        expected, rel=5e-3
    )
