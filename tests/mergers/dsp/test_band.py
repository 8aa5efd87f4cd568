import math

import numpy as np
import pytest
from scipy import fft, signal

from denoise.mergers.dsp.band import Band, detect_band
from denoise.mergers.dsp.spectrum import estimate_asd
from denoise.mergers.sim.detectors import DESIGN_CURVES, get_design_asd
from denoise.mergers.sim.observing_runs import LIGO_CURVES, VIRGO_CURVES

RATE = 2048


def simulate_noise(curve="aLIGOO3LowT1800545", seconds=32):
    white = fft.rfft(np.random.default_rng(0).standard_normal(seconds * RATE))
    asd = get_design_asd(curve).double().numpy()
    coloring = np.interp(np.linspace(0, 1, len(white)), np.linspace(0, 1, len(asd)), asd)
    return fft.irfft(white * coloring * np.sqrt(RATE / 2))


def detect_strain_band(strain):
    return detect_band(estimate_asd(strain, RATE), fft.rfftfreq(2 * RATE, 1 / RATE))


@pytest.mark.parametrize("curve", sorted({*DESIGN_CURVES, *LIGO_CURVES, *VIRGO_CURVES}))
def test_unfiltered_noise_curves_have_the_full_band(curve):
    assert detect_strain_band(simulate_noise(curve, 8)) == Band()


@pytest.mark.parametrize(("low", "high"), [(35, 350), (50, 250), (30, math.inf), (0, 300)])
def test_filter_corners_are_detected(low, high):
    strain = simulate_noise()
    for corner, kind in (low, "highpass"), (high, "lowpass"):
        if 0 < corner < math.inf:
            strain = signal.sosfiltfilt(signal.cheby1(8, 0.5, corner, kind, fs=RATE, output="sos"), strain)
    assert detect_strain_band(strain)[:2] == pytest.approx((low, high), rel=0.08)


def test_whitened_data_is_distinguished_from_rescaled_strain():
    assert detect_strain_band(np.random.default_rng(0).standard_normal(8 * RATE)) == Band(
        whitened=True, calibrated=False
    )
    assert detect_strain_band(simulate_noise() * 1e21) == Band(calibrated=False)


def test_gain_is_zero_in_the_stopband_and_one_in_the_passband():
    assert Band(30, 300).compute_gain(np.array([0, 30, 33, 270, 300, 512])) == pytest.approx(
        [0, 0, 1, 1, 0, 0]
    )
    assert Band().compute_gain(np.array([0.0, 512])) == pytest.approx([1, 1])
