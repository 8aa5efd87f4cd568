"""Time shifts, tapers, resampling and matched filtering, on NumPy arrays and torch tensors."""

import numpy as np
import pytest
import torch
from pycbc.filter import matched_filter
from pycbc.types import FrequencySeries
from scipy import fft, ndimage, signal

from denoise.mergers.dsp.matched_filter import (
    compute_coincident_power,
    compute_sliding_max,
    compute_snr_series,
    whiten_templates,
)
from denoise.mergers.dsp.resampling import resample_spectrum
from denoise.mergers.dsp.spectrum import compute_periodograms
from denoise.mergers.dsp.tapers import compute_taper
from denoise.mergers.dsp.time_shift import compute_delay_phasors
from denoise.mergers.dsp.whitening import compute_whitening_gain, design_whitening_filter

FREQUENCIES = np.arange(257) / 2
both_backends = pytest.mark.parametrize("convert", [np.asarray, torch.tensor])


def draw_complex(shape, seed=0):
    return np.random.default_rng(seed).standard_normal((*shape, 2)) @ [1, 1j]


@both_backends
@pytest.mark.parametrize(("double", "tolerance"), [(False, 2e-6), (True, 1e-8)])
def test_delays_match_pycbc(convert, double, tolerance):
    spectrum, delays = draw_complex([257]), np.array([0.0137, -0.75, 4000.3])
    expected = [FrequencySeries(spectrum, 0.5).cyclic_time_shift(delay).numpy() for delay in delays]
    phasors = np.asarray(compute_delay_phasors(convert(FREQUENCIES), convert(delays), double=double))
    assert phasors.dtype == (np.complex128 if double else np.complex64)
    np.testing.assert_allclose(spectrum * phasors, expected, rtol=tolerance)


@both_backends
def test_tapers_match_scipys_tukey_window(convert):
    positions, expected = convert(np.arange(101.0)), signal.windows.tukey(101, 0.4)
    np.testing.assert_allclose(compute_taper(positions, (0, 20, 80, 100)), expected, atol=1e-12)
    np.testing.assert_allclose(compute_taper(positions, (100, 80))[20:], expected[20:], atol=1e-12)
    np.testing.assert_allclose(compute_taper(positions, (0, 20))[:80], expected[:80], atol=1e-12)


@both_backends
def test_periodograms_match_scipy(convert):
    segments, window = np.random.default_rng(0).standard_normal((3, 256)), signal.windows.hann(256)
    expected = signal.periodogram(segments, 100, window, detrend=False)[1]
    actual = compute_periodograms(convert(segments), convert(window), 100)
    np.testing.assert_allclose(actual[:, 1:-1], expected[:, 1:-1])


@pytest.mark.parametrize("rate", [128, 256, 375, 1024])
def test_resampling_matches_scipy(rate):
    samples = fft.irfft(np.pad(draw_complex([100]), (1, 0)), 2 * rate)
    resampled = fft.irfft(resample_spectrum(samples, rate, 256, np.ones(257)))
    np.testing.assert_allclose(resampled, signal.resample(samples, 512), atol=1e-12)


@both_backends
def test_snr_series_matches_pycbc(convert):
    templates, data = draw_complex([2, 257]), draw_complex([257], seed=1)
    asd = np.stack([1 + FREQUENCIES / 30, 2 + np.cos(FREQUENCIES)])
    gain = compute_whitening_gain(convert(asd), 2, (10, 100))
    filters = whiten_templates(convert(templates), gain)[0].conj()
    snr = compute_snr_series((convert(data) * gain * np.sqrt(4 / 2))[:, None], filters, 512)
    for detector, index in np.ndindex(2, 2):
        inputs = (FrequencySeries(values, 0.5) for values in (templates[index], data, asd[detector] ** 2))
        np.testing.assert_allclose(
            snr[detector, index], matched_filter(*inputs, 10, 100.5).numpy(), atol=1e-9
        )


def test_whitening_filter_has_the_requested_response():
    gain = compute_whitening_gain(1 + FREQUENCIES / 30, 2, (5, 20, 90, 120))
    taps = design_whitening_filter(gain, 256)
    response = signal.freqz(taps, worN=FREQUENCIES, fs=256)[1]
    np.testing.assert_allclose(np.abs(response) * np.sqrt(256 / 2), gain, atol=1e-3)
    np.testing.assert_allclose(taps, taps[::-1], atol=1e-15)


def run_matched_filter(templates, asd, delay):
    frequencies = torch.arange(9.0, device=asd.device, dtype=asd.dtype)
    filters = whiten_templates(templates, compute_whitening_gain(asd, 1, (1, 3, 5, 8)))[0].conj()
    return compute_snr_series(compute_delay_phasors(frequencies, delay, double=True), filters)


def test_gradients_match_finite_differences():
    inputs = draw_complex([2, 9]), np.linspace(1, 2, 9)[None], np.array(0.31)
    assert torch.autograd.gradcheck(run_matched_filter, [torch.tensor(x, requires_grad=True) for x in inputs])


def test_tensors_stay_on_their_device_without_host_synchronization():
    # Meta tensors have no values, so any transfer to the host raises an error.
    inputs = torch.ones(2, 9, dtype=torch.complex64), torch.ones(3, 9), torch.ones(())
    snr = run_matched_filter(*(tensor.to("meta") for tensor in inputs))
    assert (snr.device.type, snr.shape, snr.dtype) == ("meta", (3, 2, 9), torch.complex64)


@pytest.mark.parametrize("radius", [1, 2, 3, 11, 96])
def test_sliding_max_and_coincident_power_match_scipy(radius):
    power, partner = np.random.default_rng(radius).standard_normal((2, 3, 200))
    expected = ndimage.maximum_filter1d(partner, 2 * radius + 1, mode="constant", cval=-np.inf)
    np.testing.assert_array_equal(compute_sliding_max(torch.tensor(partner), radius, padded=True), expected)
    actual = compute_coincident_power(torch.tensor(power), torch.tensor(partner), radius, 0.85)
    np.testing.assert_allclose(actual, (power + 0.85 * expected)[:, radius:-radius])
