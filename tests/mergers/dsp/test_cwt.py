import numpy as np
import pytest
import pywt
import torch
from scipy import signal

from denoise.mergers.dsp.cwt import build_morlet_bank, compute_cwt_magnitude

RATE, OMEGA = 2048, 8
FREQUENCIES = torch.tensor([25.0, 60, 110, 200, 330])
TIME = np.arange(2 * RATE) / RATE


def compute_cwt(series, columns, frequencies=FREQUENCIES):
    spectrum = torch.fft.rfft(torch.from_numpy(series).float(), norm="ortho")
    return compute_cwt_magnitude(
        spectrum, build_morlet_bank(frequencies, OMEGA, 2, 2049, columns), columns
    ).numpy()


@pytest.mark.parametrize(("columns", "tolerance"), [(2048, 0.02), (64, 0.03)])
def test_magnitude_matches_pywavelets(columns, tolerance):
    series = signal.chirp(TIME, 15, 2, 420, "logarithmic") * signal.windows.tukey(len(TIME), 0.2)
    # Oversampled, because PyWavelets' own discretisation is coarse for short wavelets.
    oversampled, center = signal.resample(series, 4 * len(series)), OMEGA / (2 * np.pi)
    scales = center * 4 * RATE / FREQUENCIES.numpy()
    transform = pywt.cwt(oversampled, scales, f"cmor2.0-{center}", method="fft", precision=18)[0]
    expected = np.sqrt((np.abs(transform) ** 2).reshape(len(scales), columns, -1).mean(-1))
    # Its wavelet has unit area; ours has unit energy.
    expected *= np.sqrt(2 * np.sqrt(np.pi) / 4)
    assert np.abs(compute_cwt(series, columns) - expected).max(1) / expected.max(1) == pytest.approx(
        0, abs=tolerance
    )


def test_white_noise_has_unit_power_in_every_row():
    noise = np.random.default_rng(0).standard_normal((200, len(TIME)))
    assert (compute_cwt(noise, 64) ** 2).mean((0, 2)) == pytest.approx(1, abs=0.05)


def test_short_burst_energy_is_independent_of_its_offset():
    offsets = np.linspace(0, 1 / 32, 17)[:, None]
    bursts = np.exp(-(((TIME - 1 - offsets) / 0.002) ** 2)) * np.cos(2 * np.pi * 400 * (TIME - 1 - offsets))
    energy = (compute_cwt(bursts, 64, torch.tensor([400.0])) ** 2).sum((1, 2))
    assert energy.min() > 0.75 * energy.max()
