"""Signal preservation and SNR gain of the default method, with the figures of docs/cleaning.md."""

import numpy as np
import pytest
from scipy import signal

import denoise
from denoise.series.cleaning import auto, pretrained, sure
from denoise.series.cleaning.cleaner import learn_cleaner, load_cleaner
from denoise.series.dsp.folding import PeriodicComponent
from denoise.series.metrics import compute_snr_db, tune_on_truth
from denoise.series.sim.processes import draw_filtered_noise
from experiments.series_kinds import SIGNALS, simulate

SIZE = 8000
TIME = np.arange(SIZE)
NOISE = np.random.default_rng(0).standard_normal(SIZE)


def fit_and_clean(values, method="auto", **settings):
    return learn_cleaner({"x": [values]}, method=method, **settings).clean("x", values)


@pytest.mark.parametrize("method", ["auto", "classical"])
@pytest.mark.parametrize("kind", [("tones+pulses", "red", 8), ("sweeps", "white", 2)])
def test_auto_outperforms_oracle_tuned_filters(kind, method):
    noisy, truth = simulate(*kind, 12_000, seed=3)
    best = max(
        compute_snr_db(truth, tune_on_truth(name, noisy, truth)(noisy)) for name in ("butterworth", "wavelet")
    )
    assert compute_snr_db(truth, fit_and_clean(noisy, method)) > best + 1.5


def test_self_training_improves_on_the_pretrained_network_and_survives_saving(monkeypatch, tmp_path):
    noisy, truth = simulate("pulses", "blue", 8, 12_000, seed=0)
    untrained = compute_snr_db(truth, fit_and_clean(noisy))
    monkeypatch.setattr(auto, "MIN_SURE_SAMPLES", 10_000)
    monkeypatch.setattr(sure, "STEPS_PER_ROUND", (80, 120))
    cleaner = learn_cleaner({"x": [noisy]})
    cleaner.save(tmp_path / "model.ckpt")
    result = cleaner.clean("x", noisy)
    assert compute_snr_db(truth, result) > untrained + 0.5
    np.testing.assert_array_equal(load_cleaner(tmp_path / "model.ckpt").clean("x", noisy), result)


def test_windowed_cleaning_matches_a_single_window(monkeypatch):
    noisy, truth = simulate("bumps", "white", 3, SIZE, seed=0)
    whole = compute_snr_db(truth, fit_and_clean(noisy))
    monkeypatch.setattr(pretrained, "WINDOW_SAMPLES", 5000)
    assert compute_snr_db(truth, fit_and_clean(noisy)) == pytest.approx(whole, abs=0.5)


@pytest.mark.parametrize(("size", "decibels"), [(200, 35), (3000, 40)])
@pytest.mark.parametrize("kind", SIGNALS)
def test_noise_free_input_is_preserved(kind, size, decibels):
    truth = max(SIGNALS[kind](np.random.default_rng(0), 12_000).reshape(-1, size), key=np.std)
    assert truth.var() > 0.01
    assert compute_snr_db(truth, fit_and_clean(truth)) >= decibels


@pytest.mark.parametrize("count", [1, 4, 60])
def test_single_sample_impacts_are_kept_and_reported(count):
    indices = np.linspace(300, SIZE - 300, count).astype(int)
    noisy = NOISE + 400 * np.isin(TIME, indices)
    result = denoise.clean(noisy, details=True)
    np.testing.assert_allclose(result.data[indices], 400, rtol=0.01)
    assert f"Kept spikes: {count} (--remove spikes)" in result.summary


def test_impacts_are_not_reported_as_a_steady_background():
    noisy = NOISE[:2000] + 400 * np.isin(TIME[:2000], [640, 700, 1360, 1550, 1770])
    assert denoise.clean(noisy, details=True).channels[0].kept_background is None


def test_heavy_tailed_noise_is_removed_and_an_impact_kept():
    truth = np.sin(TIME / 300) + 400 * (TIME == 4000)
    result = denoise.clean(truth + 0.3 * np.random.default_rng(0).standard_t(3, SIZE), details=True)
    assert result.channels[0].removed_spikes > 20
    assert result.data[4000] == pytest.approx(truth[4000], rel=0.01)


def test_stationary_vibration_is_kept_and_reported():
    truth = 5 * draw_filtered_noise(np.random.default_rng(1), SIZE, *signal.butter(3, [0.1, 0.5], "bandpass"))
    result = denoise.clean(truth + NOISE, rate=100, details=True)
    assert compute_snr_db(truth, result.data) > compute_snr_db(truth, truth + NOISE) + 1
    assert result.channels[0].kept_background.rms == pytest.approx(5, rel=0.2)


def test_orbital_harmonics_keep_their_amplitude():
    time = np.arange(30_000)
    waves = np.exp(2j * np.pi * np.outer(time / 5670, [1, 2, 3]))
    noise = 1e-9 * draw_filtered_noise(np.random.default_rng(0), time.size, [1, -0.6], [1])
    noisy = -1e-5 + (waves @ [2e-8, 6e-9, 2e-9]).real + noise
    basis = np.c_[waves.real, waves.imag, np.ones(time.size)]
    before, after = (np.linalg.lstsq(basis, values)[0][:3] for values in (noisy, fit_and_clean(noisy)))
    np.testing.assert_allclose(after, before, rtol=1e-3)


def test_result_is_equivariant_to_scale_and_offset():
    noisy, truth = simulate("pulses", "red", 8, 5000, seed=0)
    difference = 1e12 * fit_and_clean(1e-12 * (noisy + 1000)) - 1000 - fit_and_clean(noisy)
    assert difference.std() < 0.01 * np.std(noisy - truth)


@pytest.mark.parametrize("method", ["auto", "classical", "wavelet"])
def test_estimated_errors_match_the_true_errors(method):
    noisy, truth = simulate("packets", "white", 3, SIZE, seed=1)
    result = denoise.clean(noisy, rate=10, method=method, details=True)
    (channel,), change = result.channels, np.abs(result.data - noisy)
    assert channel.error_before == pytest.approx(np.std(noisy - truth), rel=0.1)
    assert 0.5 < channel.error_after / np.std(result.data - truth) < 2
    assert (channel.largest_change, channel.largest_change_at) == pytest.approx(
        (change.max(), change.argmax() / 10)
    )


def test_no_tone_is_reported_beyond_the_nyquist_frequency():
    assert auto._split_periods_and_tones([PeriodicComponent(4215 / 2000, 1)]) == (
        [],
        [pytest.approx(215 / 2000)],
    )


@pytest.mark.parametrize("size", [100, 3000])
def test_short_series_gains_snr(size):
    truth = 3.0 * (np.arange(size) % 700 > 50)
    noisy = truth + 0.3 * NOISE[:size]
    assert compute_snr_db(truth, fit_and_clean(noisy)) > compute_snr_db(truth, noisy) + 2


@pytest.mark.parametrize("missing", [0.3, 0.5])
def test_samples_missing_at_random_do_not_stop_the_cleaning(missing):
    known = np.random.default_rng(1).random(2000) > missing
    truth = np.sin(TIME[:2000] / 80)
    noisy = np.where(known, truth + 0.1 * NOISE[:2000], np.nan)
    result = denoise.clean(noisy, details=True)
    np.testing.assert_array_equal(np.isfinite(result.data), known)
    assert result.channels[0].error_before == pytest.approx(0.1, rel=0.2)
    assert compute_snr_db(truth[known], result.data[known]) > compute_snr_db(truth[known], noisy[known]) + 10


def test_a_real_walk_keeps_its_heel_strikes_its_cadence_and_added_pulses(real_data):
    walk = np.loadtxt(real_data / "phone/phyphox_comma_walk.csv", delimiter=",", skiprows=1)[:, 3]
    pulses = np.zeros(walk.size)
    for number, start in enumerate(range(700, walk.size - 100, 900)):
        pulses[start : start + 3 + number] = 3 * walk.std()
    result, with_pulses = denoise.clean(walk, details=True), fit_and_clean(walk + pulses)
    assert result.channels[0].largest_change < 6 * result.channels[0].error_before
    assert (with_pulses - result.data) @ pulses / (pulses @ pulses) == pytest.approx(1, abs=0.03)
    assert len({signal.periodogram(values)[1].argmax() for values in (walk, result.data)}) == 1
