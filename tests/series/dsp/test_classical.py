import numpy as np
import pytest
import pywt
from scipy import sparse
from scipy.sparse.linalg import spsolve

from denoise.series.dsp import classical
from denoise.series.metrics import compute_snr_db, tune_on_truth

NOISE = np.random.default_rng(0).standard_normal(3000)
TIME = np.arange(3000)


@pytest.mark.parametrize("order", [1, 2])
def test_kalman_smoother_equals_the_map_path(order):
    innovations = sparse.csc_array(np.diff(np.eye(600), order, axis=0))
    variance_ratio = (2 * np.sin(np.pi * 0.03)) ** (-2 * order)
    path = spsolve(sparse.eye_array(600) + variance_ratio * innovations.T @ innovations, NOISE[:600])
    np.testing.assert_allclose(
        classical.smooth_kalman(NOISE[:600], 0.03, order)[150:-150], path[150:-150], atol=1e-6
    )


def test_folding_at_an_integer_period_gives_the_mean_cycle():
    expected = np.tile(NOISE.reshape(-1, 25).mean(axis=0), 120)
    np.testing.assert_allclose(classical.fold_at_period(NOISE, 25, 12), expected, atol=1e-8)


def test_folding_takes_a_fractional_period():
    truth = np.sin(2 * np.pi * TIME / 77.3) + 0.3 * np.cos(6 * np.pi * TIME / 77.3)
    assert compute_snr_db(truth, classical.fold_at_period(truth, 77.3, 5)) > 60


@pytest.mark.parametrize(("hertz", "gain"), [(0.005, 1), (0.035, 0.5), (0.1, 0)])
def test_the_level_1b_lowpass_cuts_at_35_millihertz(hertz, gain):
    wave = np.sin(2 * np.pi * hertz * TIME / 2)
    np.testing.assert_allclose(classical.filter_level_1b(wave, 2)[300:-300], gain * wave[300:-300], atol=0.01)


@pytest.mark.parametrize("name", ["butterworth", "wavelet", "kalman", "fold"])
def test_tuned_filter_gains_10_db_on_a_low_frequency_tone(name):
    truth = np.sin(2 * np.pi * TIME / 300)
    noisy = truth + 0.3 * NOISE
    result = tune_on_truth(name, noisy, truth, 300)(noisy)
    assert compute_snr_db(truth, result) > compute_snr_db(truth, noisy) + 10


@pytest.mark.parametrize(("wavelet", "mode"), [("haar", "hard"), ("sym8", "garrote")])
def test_wavelet_thresholding_equals_that_of_pywavelets(wavelet, mode):
    thresholds = np.geomspace(0.05, 1, 9).tolist()
    approximation, *details = pywt.swt(
        np.pad(NOISE, (1024, 1096), "symmetric"), wavelet, 9, trim_approx=True, norm=True
    )
    kept = [
        pywt.threshold(detail + 1e-300, limit, mode)
        for detail, limit in zip(details, thresholds, strict=True)
    ]
    expected = pywt.iswt([approximation, *kept], wavelet, norm=True)[1024:4024]
    np.testing.assert_allclose(
        classical.threshold_wavelets(NOISE, wavelet, mode, thresholds), expected, atol=1e-8
    )
