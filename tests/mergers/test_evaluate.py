import json
import shutil

import h5py
import numpy as np
import pytest
import torch
from commands import denoise as command
from full_disk import limit_file_size, read_tree
from pycbc import psd
from pycbc.noise import noise_from_psd
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import denoise
from denoise import checkpoint
from denoise.mergers import shipped
from denoise.mergers.data.g2net import G2NetDataset
from denoise.mergers.data.whitened import WhitenedStrain
from denoise.mergers.io.ggwd import find_ggwd_samples
from denoise.mergers.sim.injection import synthesize_strain
from denoise.mergers.sim.waveforms import generate_stored_waveform


def write_ggwd(path, injections, noises, rate=2048, before=5.5, after=2.5):
    """As ggwd does: PyCBC's noise and whitening, with settings as text and no shape for what is absent."""
    curve = psd.aLIGOZeroDetHighPower(8 * rate + 1, 1 / 16, 18)
    spectrum = torch.from_numpy(generate_stored_waveform("IMRPhenomD", {"mass1": 30, "mass2": 25})[0])
    wave = synthesize_strain(spectrum, torch.tensor(1.5)).numpy() / 5000
    wave = np.fft.irfft(np.fft.rfft(wave), 2 * rate) * rate / 2048

    def simulate_sample(seed, signal):
        strain = noise_from_psd(16 * rate, 1 / rate, curve, seed=seed)
        strain.data[int(6.5 * rate) : int(8.5 * rate)] += signal
        whitened = strain.whiten(4, 4, remove_corrupted=False).highpass_fir(20, 512, remove_corrupted=False)
        return whitened.numpy()[round((8 - before) * rate) : round((8 + after) * rate)]

    with h5py.File(path, "w") as file:
        settings = {
            "target_sampling_rate": rate,
            "seconds_before_event": before,
            "seconds_after_event": after,
        }
        file.create_group("static_arguments").attrs.update({key: str(x) for key, x in settings.items()})
        file["injection_parameters/injection_snr"] = np.linspace(11, 13, injections)
        for group, count, signal, first in [("injection", injections, wave, 0), ("noise", noises, 0, 1000)]:
            for name, seed, sign in [("h1", first, 1), ("l1", first + 500, -1)]:
                rows = [simulate_sample(seed + n, sign * signal) for n in range(count)]
                file.create_dataset(f"{group}_samples/{name}_strain", None, "f4", data=rows or None)
    return path


def test_the_command_writes_a_training_runs_metrics_and_a_report(g2net, tmp_path):
    output = command("evaluate", g2net, "-o", tmp_path, "--detectors", "H1,L1", "--device", "cpu").succeeds()
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    result = denoise.evaluate(g2net / "train", tmp_path, detectors="H1,L1")
    assert metrics == pytest.approx(result.metrics)
    predicted = denoise.predict(g2net, detectors="H1,L1").probabilities
    np.testing.assert_allclose(expit(result.logits), predicted, atol=1e-6)
    assert metrics["test/auc"] == pytest.approx(roc_auc_score(result.labels, predicted))
    assert 0.9 < metrics["test/auc_low"] < metrics["test/auc"] <= metrics["test/auc_high"]
    assert f"AUC {metrics['test/auc']:.4f}" in output
    assert (metrics["test/samples"], (tmp_path / "report.html").read_text().count("<img")) == (160, 3)


def test_overlap_and_matched_filter_metrics_are_reported(g2net, tmp_path, monkeypatch):
    monkeypatch.setattr("denoise.mergers.evaluation.labelled_samples.TEMPLATE_COUNT", 12)
    directory = shutil.copytree(g2net, tmp_path / "data")
    ids = denoise.predict(directory, waveforms=tmp_path / "waves.h5").ids
    with h5py.File(tmp_path / "waves.h5") as file:
        signal = np.fft.irfft(np.fft.rfft(file["signal"][()], norm="ortho"), 4096, norm="ortho")
    np.savez(directory / "truth.npz", ids=ids[::-1], signal=signal[::-1])
    next(directory.rglob("*.npy")).unlink()
    result = denoise.evaluate(directory, matched_filter=True)
    assert "1 labels have no file" in result.summary
    assert result.metrics["test/overlap_snr_over_15"] > 0.999
    assert 0.6 < result.metrics["test/overlap_matched_filter_snr_over_15"] < 0.99
    assert 0.85 < result.metrics["test/auc_matched_filter"] < result.metrics["test/auc"]
    np.savez(directory / "truth.npz", ids=ids[:5], signal=signal[:5])
    with pytest.raises(denoise.DenoiseError, match="`ids` of all samples"):
        denoise.evaluate(directory)


@pytest.mark.parametrize("release", ["0.1", "now"])
def test_a_model_is_not_evaluated_on_its_training_samples(g2net, tmp_path, release):
    model, source = checkpoint.load(shipped.PREDICT_CHECKPOINT), G2NetDataset(g2net, 1, False)
    model.provenance = {"data": source.describe(), "from_files": True}
    directory = g2net
    if release == "now":
        settings = {"population": "g2net", "approximant": "", "signals": {}, "batch_size": 8, "epoch_size": 8}
        model.adopt_data(WhitenedStrain(model.preprocessing.spec, root=str(g2net), **settings))
        directory = shutil.copytree(g2net, tmp_path / "moved")
    model.provenance = {"data": "Simulated data.", "from_files": False, "pretrain": model.provenance}
    checkpoint.save(model, tmp_path / "model.ckpt")
    result = denoise.evaluate(directory, model=tmp_path / "model.ckpt")
    assert result.ids.tolist() == source.samples["test"].ids.tolist()
    assert "optimistic" in denoise.evaluate(directory, model=tmp_path / "model.ckpt", split="all").summary


@pytest.mark.parametrize(("rate", "before", "after"), [(2048, 5.5, 2.5), (4096, 0.8, 0.2)])
def test_whitened_ggwd_file_is_evaluated(tmp_path, rate, before, after):
    path = write_ggwd(tmp_path / "default.hdf", 8, 10, rate, before, after)
    result = denoise.evaluate(path, tmp_path / "out")
    assert "with H1,L1." in result.summary
    assert "H1, L1: whitened already" in result.summary
    assert result.logits[:8].min() > 5 > 1.5 > result.logits[8:].max()
    assert np.median(result.logits[8:]) == pytest.approx(-1.2, abs=0.6)
    predicted = denoise.predict(path, waveforms=tmp_path / "waves.h5")
    assert predicted.ids[[0, 7, 8]].tolist() == ["injection_0", "injection_7", "noise_0"]
    with h5py.File(tmp_path / "waves.h5") as file:
        assert np.abs(file["signal"][0, 0]).argmax() / 1024 == pytest.approx(1.65, abs=0.03)


def test_user_errors_are_reported_and_nothing_is_overwritten(g2net, tmp_path):
    only_noise = write_ggwd(tmp_path / "noise.hdf", 0, 2)
    assert find_ggwd_samples(only_noise, 1.65).ids.tolist() == ["noise_0", "noise_1"]
    (tmp_path / "cut.hdf").write_bytes(only_noise.read_bytes()[:9999])
    (tmp_path / "run").mkdir()
    (tmp_path / "run/metrics.json").write_text("{}")
    for directory, output, options, message in [
        (g2net, "run", {}, "not from an earlier evaluation"),
        (g2net, "out", {"split": "val"}, "all or test"),
        (g2net, "out", {"device": "tpu"}, "no device"),
        (tmp_path / "run", "out", {}, "no .*training_labels.csv"),
        (only_noise, "out", {}, "needs both kinds"),
        (tmp_path / "cut.hdf", "out", {}, "nor a complete HDF5 file of ggwd"),
    ]:
        with pytest.raises(denoise.DenoiseError, match=message):
            denoise.evaluate(directory, tmp_path / output, **options)
    for options, message in [
        ({"detectors": "H1,L1,V1"}, "holds only H1,L1"),
        ({"output": only_noise}, "overwrite"),
    ]:
        with pytest.raises(denoise.DenoiseError, match=message):
            denoise.predict(only_noise, **options)
    assert ((tmp_path / "run/metrics.json").read_text(), (tmp_path / "out").exists()) == ("{}", False)


def test_a_full_disk_keeps_the_previous_outputs_of_evaluate_and_predict(tmp_path, capfd):
    path, directory = write_ggwd(tmp_path / "samples.hdf", 2, 2), tmp_path / "out"
    denoise.evaluate(path, directory)
    for name in ("scores.csv", "waves.h5"):
        (directory / name).write_text("previous")
    before = read_tree(directory)
    for run_command in (
        lambda: denoise.evaluate(path, directory),
        lambda: denoise.predict(path, directory / "scores.csv", waveforms=directory / "waves.h5"),
    ):
        with limit_file_size(20_000), pytest.raises(denoise.DenoiseError, match="File too large"):
            run_command()
        assert read_tree(directory) == before
    assert "Exception ignored" not in capfd.readouterr().err
