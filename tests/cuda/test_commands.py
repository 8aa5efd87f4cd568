"""Every command that runs a network, on a GPU and on the CPU."""

import h5py
import numpy as np
import pytest
from commands import OFFLINE

import denoise
from denoise.tune import tune
from experiments.simulated_strain import GPS_START, write_gwosc

DEVICES = "cpu", "cuda"


@pytest.fixture(scope="module")
def strain_files(tmp_path_factory):
    """Simulated, with mergers 16 and 32 s in."""
    directory = tmp_path_factory.mktemp("strain")
    write_gwosc(directory, seconds=48, rate=2048, mergers=2)
    return sorted(directory.iterdir())


def test_predict(g2net, tmp_path):
    expected, actual = (
        denoise.predict(g2net, waveforms=tmp_path / f"{each}.h5", device=each) for each in DEVICES
    )
    np.testing.assert_allclose(actual.probabilities, expected.probabilities, atol=2e-3)
    with h5py.File(tmp_path / "cpu.h5") as on_cpu, h5py.File(tmp_path / "cuda.h5") as on_gpu:
        largest = max(on_cpu, key=lambda name: on_cpu[name].size)
        assert np.linalg.norm(on_gpu[largest][:] - on_cpu[largest][:]) < 0.01 * np.linalg.norm(
            on_cpu[largest]
        )


def test_evaluate(g2net):
    expected, actual = (denoise.evaluate(g2net, matched_filter=True, device=each) for each in DEVICES)
    assert actual.metrics == pytest.approx(expected.metrics, abs=0.015)


def test_scan(strain_files):
    expected, actual = (
        denoise.scan(*strain_files, slides=5, inject=4, device=each).triggers.head(2) for each in DEVICES
    )
    assert sorted(actual["gps_time"] - GPS_START) == pytest.approx([16, 32], abs=0.05)
    np.testing.assert_allclose(actual["gps_time"], expected["gps_time"], rtol=0, atol=1e-3)
    np.testing.assert_allclose(actual["score"], expected["score"], atol=0.02)


def test_recover(strain_files):
    expected, actual = (denoise.recover(*strain_files, at=GPS_START + 16, device=each) for each in DEVICES)
    assert (actual.detected, expected.detected) == (True, True)
    assert actual.snr == pytest.approx(expected.snr, rel=0.02)
    assert actual.chirp_mass.median == pytest.approx(expected.chirp_mass.median, rel=0.05)


@pytest.mark.parametrize(
    ("method", "sample_count"), [("auto", 3000), ("auto", 50_000), ("oddeven_unet", 20_000)]
)
def test_clean(method, sample_count):
    rng, truth = np.random.default_rng(0), np.zeros(sample_count)
    for start in rng.integers(sample_count - 200, size=sample_count // 400):
        truth[start : start + 200] += (
            rng.uniform(2, 8) * np.sin(np.arange(200) / 5) * np.exp(-np.arange(200) / 40)
        )
    noisy = truth + rng.normal(0, 0.5, sample_count)
    expected, actual = (
        np.mean((denoise.clean(noisy, method=method, device=each) - truth) ** 2) for each in DEVICES
    )
    assert actual < 0.5 * np.mean((noisy - truth) ** 2)
    assert 10 * np.log10(actual / expected) == pytest.approx(0, abs=0.5)


def test_tune(tmp_path):
    search = "experiment=effnet_last", "scale=smoke", *OFFLINE, "model.lr=0.001,0.01"
    trials = tune(search, tmp_path, trials=2, device="cuda")
    assert sorted(trial.overrides for trial in trials) == [["model.lr=0.001"], ["model.lr=0.01"]]
    assert "accelerator: cuda" in (trials[0].directory / "config.yaml").read_text()
