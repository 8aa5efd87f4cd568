import runpy
from pathlib import Path

import numpy as np
import pytest

from experiments.series_kinds import HELD_OUT_KINDS, TUNING_KINDS

SCRIPTS = Path(__file__).parents[2] / "experiments"


@pytest.fixture(autouse=True)
def add_scripts_to_path(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)


def test_accelerometer_table_lists_network_baselines_and_cascades(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("DENOISE_CACHE", str(tmp_path / "cache"))
    main = runpy.run_path(str(SCRIPTS / "accelerometer_table.py"))["main"]
    main([str(tmp_path), "scale=smoke", "--only", "gracefo"])
    rows = {line.split()[0] for line in capsys.readouterr().out.splitlines() if line}
    assert rows >= {"input", "network", "butterworth", "network+wavelet", "kalman", "lowpass"}


def test_benchmark_scores_a_directory_and_simulates_every_kind(tmp_path, capsys):
    script = runpy.run_path(str(SCRIPTS / "series_benchmark.py"))
    (_, noisy, truth), *others = [
        *script["generate_cases"]("tuning", 3000, 0),
        *script["generate_cases"]("held-out", 3000, 0),
    ]
    assert len(others) + 1 == len(TUNING_KINDS + HELD_OUT_KINDS)
    np.savetxt(
        tmp_path / "tones.csv", np.c_[np.arange(3000), noisy], delimiter=",", header="time,x", comments=""
    )
    np.save(tmp_path / "tones.truth.npy", truth)
    script["main"]([str(tmp_path)])
    name, *_, gain, _ = capsys.readouterr().out.splitlines()[1].split()
    assert (name, float(gain) > 2) == ("tones", True)


def test_real_series_table_scores_any_directory(tmp_path, capsys):
    noise, noise_reference = np.random.default_rng(0).standard_normal((2, 3000))
    truth = 5 * np.sin(np.arange(3000) / 5) * np.exp(-(((np.arange(3000) - 1500) / 100) ** 2))
    np.savez(
        tmp_path / "packet.npz",
        truth=truth,
        noise=noise,
        quiet=noise_reference,
        rate=100,
        kind="events",
    )
    runpy.run_path(str(SCRIPTS / "real_series.py"))["main"]([str(tmp_path)])
    name, over_input, *_ = capsys.readouterr().out.splitlines()[1].split()
    assert (name, float(over_input) > 10) == ("packet", True)
