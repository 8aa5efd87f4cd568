import numpy as np
import pytest
import soundfile
from torch import nn

from denoise import checkpoint, register
from denoise.registry import build
from denoise.series.cleaning.cleaner import load_cleaner
from denoise.series.data.pairs import OddEvenPairs, PeriodicPairs
from denoise.series.evaluation import assess
from denoise.training.denoiser import Denoiser
from denoise.training.fit import fit


@register("custom_smoother")
class Smoother(nn.Conv1d):
    def __init__(self):
        super().__init__(1, 1, 15, padding="same")


def test_custom_network_trains_without_the_truth_and_its_checkpoint_cleans(tmp_path):
    data = PeriodicPairs(samples=15_000, window=200, batch_size=8, epoch_size=1200)
    model = build({"kind": "denoiser", "network": {"kind": "custom_smoother"}, "lr": 0.05})
    model.preprocessing, model.provenance = data.preprocessing, {"data": data.describe()}
    fit(model, data, {"max_epochs": 1, "enable_progress_bar": False, "accelerator": "cpu"})
    metrics = assess(model, data).metrics
    assert metrics["test/fold/snr_db"] > metrics["test/snr_db"] > metrics["test/input/snr_db"] + 5
    assert metrics["test/network+kalman/snr_db"] > metrics["test/snr_db"]

    checkpoint.save(model, tmp_path / "model.ckpt")
    cleaner = load_cleaner(tmp_path / "model.ckpt")
    error = cleaner.clean("acc", data.values[12_000:]) - data.series.truth[12_000:]
    assert (np.mean(error**2), cleaner.rate) == (pytest.approx(metrics["test/mse"]), 1)


def test_network_trained_on_a_wav_applies_at_any_bit_depth(tmp_path):
    counts = np.random.default_rng(0).integers(-1000, 1000, 4000, dtype=np.int16)
    soundfile.write(tmp_path / "a.wav", counts, 50)
    model = build({"kind": "denoiser", "network": {"kind": "custom_smoother"}})
    model.preprocessing = OddEvenPairs(root=str(tmp_path / "a.wav"), window=100, batch_size=4).preprocessing
    model.provenance = {"data": "A WAV."}
    checkpoint.save(model, tmp_path / "model.ckpt")
    cleaner = load_cleaner(tmp_path / "model.ckpt")
    as_float, _ = cleaner.clean_and_assess("x", counts / 2**15, full_scale=1.0)
    np.testing.assert_allclose(as_float * 2**15, cleaner.clean("x", counts))


def test_file_data_has_no_snr_metric(tmp_path):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).standard_normal(4000))
    data = OddEvenPairs(source="gracefo", root=str(tmp_path / "a.npy"), rate=10, window=100, batch_size=4)
    assert set(assess(Denoiser(nn.Identity()), data).metrics) == {"val/rmse", "test/removed_rms"}
