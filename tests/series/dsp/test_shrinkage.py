import numpy as np
import pytest
import pywt

from denoise.series.dsp.shrinkage import Shrinkage, compute_excess_gain
from denoise.series.dsp.spectra import NoiseSpectrum

WHITE = NoiseSpectrum([0.25], [1.0])


@pytest.mark.parametrize("wavelet", ["haar", "sym4"])
def test_wavelet_shrinkage_equals_that_of_pywavelets(wavelet):
    values = np.zeros(32_768)
    values[15_000:17_000] = 2 * np.random.default_rng(0).standard_normal(2000)
    approximation, *details = pywt.swt(values, wavelet, 10, trim_approx=True, norm=True)
    kept = [pywt.threshold(d, 2 * 2 ** (-(10 - i) / 2), "hard") for i, d in enumerate(details)]
    result = Shrinkage(WHITE).shrink_wavelets(values, wavelet, lambda ratio: 1.0 * (ratio > 4))
    np.testing.assert_allclose(result, pywt.iswt([approximation, *kept], wavelet, norm=True), atol=1e-8)


@pytest.mark.parametrize(("size", "start"), [(2, 0), (100, 7), (1001, 33)])
def test_stft_is_inverted_exactly(size, start):
    values = np.random.default_rng(0).standard_normal(size)
    result = Shrinkage(WHITE, start).shrink_stft(values, 64, np.zeros_like)
    np.testing.assert_allclose(result, 0, atol=1e-12)


def test_dct_filter_keeps_a_tone_and_removes_noise():
    noise = np.random.default_rng(0).standard_normal(20_000)
    assert Shrinkage(WHITE).shrink_dct(noise).std() < 0.02
    wave = np.sin(np.arange(20_000) / 9)
    assert (Shrinkage(WHITE).shrink_dct(wave + noise) - wave).std() < 0.1


def test_excess_gain_does_not_spread_to_adjacent_bins():
    ratio = np.ones(200)
    ratio[50] = 1000
    assert np.flatnonzero(compute_excess_gain(ratio, 2, (1, 9, 41))).tolist() == [50]
