import numpy as np
import pytest
from scipy import signal

from denoise.series.dsp.noise_floor import estimate_noise_floor
from denoise.series.sim.processes import draw_filtered_noise
from experiments.series_kinds import SIGNALS, simulate

SIZE = 20_000
FREQUENCIES = np.geomspace(0.01, 0.45, 12)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("zeros", "poles"), [([1], [1]), ([1], [1, -0.5]), ([1, -0.6], [1])])
def test_floor_matches_the_response_of_the_noise_filter(rng, zeros, poles):
    noise = signal.lfilter(zeros, poles, rng.standard_normal(SIZE))
    ratio = (
        estimate_noise_floor([noise])(FREQUENCIES)
        / np.abs(signal.freqz(zeros, poles, FREQUENCIES, fs=1)[1]) ** 2
    )
    np.testing.assert_allclose(ratio, 1, atol=0.3)
    assert np.median(ratio) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("kind", ["levels", "pulses", "tones", "sweeps", "smooth"])
def test_signal_does_not_raise_the_floor(rng, kind):
    floor = estimate_noise_floor([5 * SIGNALS[kind](rng, SIZE) + rng.standard_normal(SIZE)])(FREQUENCIES)
    assert 0.6 < floor.min() < floor.max() < 2.5


def test_stationary_band_is_excluded_from_the_floor(rng):
    band = 3 * draw_filtered_noise(rng, SIZE, *signal.butter(3, [0.1, 0.4], "bandpass"))
    assert estimate_noise_floor([band + rng.standard_normal(SIZE)])(FREQUENCIES).max() < 2


def test_low_outlier_band_does_not_lower_the_floor():
    noisy, truth = simulate("sweeps", "white", 2, 12_000, seed=3)
    np.testing.assert_allclose(estimate_noise_floor([noisy])(FREQUENCIES), np.var(noisy - truth), rtol=0.25)
