import numpy as np
import pytest
from scipy import fft, signal

from denoise.mergers.dsp.band import compute_typical_asd
from denoise.mergers.dsp.spectrum import estimate_asd

RATE = 1024
BINS = fft.rfftfreq(2 * RATE, 1 / RATE)
IN_BAND = (BINS > 20) & (BINS < 450)


def compute_true_asd(frequency):
    lines = sum(
        amplitude * np.exp(-(((frequency - center) / 0.7) ** 2))
        for center, amplitude in [(60, 8), (120, 2), (331, 20)]
    )
    return compute_typical_asd(frequency.clip(12)) * (1 + lines)


def simulate_noise(seconds):
    white = fft.rfft(np.random.default_rng(0).standard_normal(seconds * RATE))
    return fft.irfft(white * compute_true_asd(fft.rfftfreq(seconds * RATE, 1 / RATE)) * np.sqrt(RATE / 2))


def compute_snr_loss(asd):
    """Return the fraction of an inspiral's SNR that a matched filter loses by using `asd`."""
    chirp = (BINS.clip(1) ** (-7 / 3) / compute_true_asd(BINS) ** 2)[IN_BAND]
    ratio = (compute_true_asd(BINS) / asd)[IN_BAND] ** 2
    return 1 - (chirp * ratio).sum() / np.sqrt((chirp * ratio**2).sum() * chirp.sum())


@pytest.mark.parametrize(("seconds", "max_loss"), [(8, 0.02), (32, 0.006), (256, 0.002)])
def test_asd_matches_welch_and_loses_less_snr(seconds, max_loss):
    strain = simulate_noise(seconds)
    actual, welch = estimate_asd(strain, RATE), np.sqrt(signal.welch(strain, RATE, nperseg=2 * RATE)[1])
    assert np.mean((welch / actual)[IN_BAND] ** 2) == pytest.approx(1, abs=0.03)
    assert compute_snr_loss(actual) < min(max_loss, compute_snr_loss(welch))


@pytest.mark.parametrize(("frequency_hz", "width", "amplitude"), [(90, 0.005, 1e-19), (25, 0.4, 3e-22)])
def test_asd_is_robust_to_transients(frequency_hz, width, amplitude):
    strain, time = simulate_noise(64), np.arange(64 * RATE) / RATE - 20.3
    glitch = amplitude * np.exp(-((time / width) ** 2)) * np.cos(2 * np.pi * frequency_hz * time)
    change = estimate_asd(strain + glitch, RATE) / estimate_asd(strain, RATE)
    assert np.abs(change[IN_BAND] - 1).max() < 0.2


def test_notch_is_interpolated():
    notched = signal.filtfilt(*signal.iirnotch(180, 120, RATE), simulate_noise(64))
    assert estimate_asd(notched, RATE)[360] / compute_true_asd(BINS)[360] == pytest.approx(1, abs=0.25)
