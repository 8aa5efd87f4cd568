import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from denoise import DenoiseError, checkpoint
from denoise.registry import build
from denoise.series.cleaning.cleaner import Cleaner, learn_cleaner, load_cleaner
from denoise.series.cleaning.methods import METHODS
from denoise.series.metrics import compute_snr_db
from experiments.series_kinds import simulate

CHECKPOINTS = Path(__file__).parents[2] / "fixtures/checkpoints"
TRUTH = np.sin(2 * np.pi * np.arange(7000) / 200.5) + (np.arange(7000) % 1733 < 9)
NOISY = TRUTH + 0.2 * np.random.default_rng(0).standard_normal(7000)


@pytest.mark.parametrize("method", METHODS)
def test_method_accepts_any_length_and_round_trips_through_a_checkpoint(method, tmp_path):
    state = torch.get_rng_state()
    cleaner = learn_cleaner({"x": [NOISY[:3], NOISY]}, method=method, rate=1, effort=0.004)
    assert torch.equal(torch.get_rng_state(), state)
    assert cleaner.get_summary("x").method == method
    cleaner.save(tmp_path / "model.ckpt")
    stored = load_cleaner(tmp_path / "model.ckpt")
    assert stored.get_summary("x") == cleaner.get_summary("x")
    for size in (1, 2, 3, 17, 130, 2001):
        result = stored.clean("any name", NOISY[:size], start=5)
        assert result.shape == (size,)
        assert np.isfinite(result).all()
        np.testing.assert_array_equal(result, cleaner.clean("x", NOISY[:size], start=5))


@pytest.mark.parametrize("method", ["butterworth", "wavelet", "kalman", "fold"])
def test_named_filter_selects_its_parameters(method):
    result = learn_cleaner({"x": [NOISY]}, method=method).clean("x", NOISY)
    assert compute_snr_db(TRUTH, result) > compute_snr_db(TRUTH, NOISY) + 6


@pytest.mark.parametrize("method", ["auto", "butterworth", "wavelet", "oddeven_unet"])
@pytest.mark.parametrize("segments", [[], [NOISY[:1]], [NOISY[:2], NOISY[2:7]], [np.full(300, 9.81)]])
def test_degenerate_training_data_gives_a_finite_result(method, segments):
    assert np.isfinite(learn_cleaner({"x": segments}, method=method).clean("x", NOISY[:50])).all()


def test_short_series_falls_back_to_classical():
    summary = learn_cleaner({"x": [NOISY[:1000]]}, method="oddeven_cae").get_summary("x")
    assert (summary.method, "too short for oddeven_cae" in summary.reason) == ("classical", True)


def test_chunk_matches_the_whole_segment():
    noisy, truth = simulate("levels", "white", 10, 50_000, seed=0)
    cleaner = learn_cleaner({"x": [noisy[:5000]]}, method="classical")
    whole, first = cleaner.clean("x", noisy), 30_001 - cleaner.context
    chunk = cleaner.clean("x", noisy[first:], first)[cleaner.context :]
    assert np.abs(chunk - whole[30_001:])[:1000].max() < 0.05 * np.std(noisy - truth)


def test_saved_model_keeps_components_absent_from_its_training_data():
    first, second = np.random.default_rng(0).standard_normal((2, 8000))
    truth = np.sin(np.arange(8000) * 0.7)
    truth[4000:4003] += 30
    result = learn_cleaner({"x": [first]}).clean("x", truth + second)
    assert result[4000:4003].mean() == pytest.approx(truth[4000:4003].mean(), rel=0.1)
    assert np.std((result - truth)[:3000]) < 0.1


def test_invalid_use_error_gives_cause(tmp_path):
    cleaner = learn_cleaner({"x": [NOISY], "y": [NOISY]}, method="lowpass", rate=10)
    cleaner.require_rate(10.0006)
    checkpoint.save(build({"kind": "refiner", "width": 2}), tmp_path / "other.ckpt")
    for action, message in (
        (lambda: cleaner.require_rate(1), "trained at 10 Hz"),
        (lambda: cleaner.clean("z", NOISY), "x, y"),
        (lambda: load_cleaner(tmp_path / "other.ckpt"), "not a model for series"),
        (lambda: learn_cleaner({"x": [NOISY]}, method="magic"), "Unknown method"),
        (lambda: learn_cleaner({"x": [NOISY]}, method="lowpass"), "--rate"),
        (lambda: learn_cleaner({"x": [NOISY - TRUTH]}, method="fold"), "--period"),
        (lambda: learn_cleaner({"x": [NOISY]}, period=1), "longer than 2"),
    ):
        with pytest.raises(DenoiseError, match=message):
            action()


@pytest.mark.parametrize("name", ["unet1d", "cae1d", "cleaner", "cleaner_0.2"])
def test_stored_checkpoints_reproduce_their_outputs(name):
    cleaner = load_cleaner(CHECKPOINTS / f"{name}.ckpt")
    results = [cleaner.clean(channel, NOISY[:2000])[::20] for channel in cleaner.names]
    np.testing.assert_allclose(results, np.load(CHECKPOINTS / "series_results.npz")[name], atol=2e-3)


def test_a_cleaner_holds_the_given_modules_and_derives_its_spec_from_them():
    original = learn_cleaner({"x": [NOISY]}, method="lowpass", rate=10)
    cleaner = Cleaner({"x": original.parts[0]}, 10.0, None)
    assert cleaner.parts[0] is original.parts[0]
    assert cleaner.spec == original.spec


def test_method_table_does_not_import_torch():
    code = "import sys, denoise.series.cleaning.methods; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
