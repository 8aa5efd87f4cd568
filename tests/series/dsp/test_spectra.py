import numpy as np
import pytest
from scipy import signal

from denoise.series.dsp.periodic_extension import extend_by_reflection, extend_smoothly
from denoise.series.dsp.spectra import NoiseSpectrum, estimate_psd

RNG = np.random.default_rng(0)


def test_generated_noise_has_the_psd():
    spectrum = NoiseSpectrum([0.01, 0.5], [9.0, 1.0])
    frequency, power = signal.welch(spectrum.generate_noise(RNG, 40_000), nperseg=64, detrend=False)
    np.testing.assert_allclose(power[2:-1] / 2, spectrum(frequency[2:-1]), rtol=0.15)


def test_estimated_psd_resolves_a_resonance_and_a_steep_slope():
    poles = np.convolve([1, -0.999], [1, -1.2, 0.95])
    noise = signal.lfilter([1], poles, np.random.default_rng(1).standard_normal(40_000))
    frequency = np.geomspace(0.005, 0.49, 60)
    ratio = estimate_psd([noise])(frequency) / np.abs(signal.freqz([1], poles, frequency, fs=1)[1]) ** 2
    assert 0.6 < ratio.min() < ratio.max() < 1.6
    assert np.median(ratio) == pytest.approx(1, abs=0.1)


def test_smooth_extension_has_a_continuous_derivative():
    values = np.sin(np.arange(3000) / 90) + 1e-6 * np.random.default_rng(2).standard_normal(3000)
    extended = extend_smoothly(values, 4096, np.full(2049, 1e-12))
    np.testing.assert_array_equal(extended[:3000], values)
    curvatures = [
        np.abs(np.diff(np.roll(series, 500), 2)).max()
        for series in (extended, extend_by_reflection(values, 4096))
    ]
    assert curvatures[0] < curvatures[1] / 10
