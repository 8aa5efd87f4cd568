import os
import re
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from commands import denoise as command
from commands import train
from gwpy.signal import filter_design
from scipy import signal

import denoise
from denoise import checkpoint
from denoise.mergers import shipped
from denoise.mergers.data.g2net import G2NetDataset
from denoise.mergers.io.g2net import find_samples, read_labels
from denoise.mergers.metrics import compute_auc
from denoise.mergers.predict import compute_probabilities
from denoise.mergers.scoring import Scorer
from experiments.simulated_strain import write_g2net


def get_labels(directory, ids):
    return read_labels(directory / "training_labels.csv")[ids].to_numpy() == 1


def test_the_shipped_model_writes_kaggles_table_and_waveforms(g2net, tmp_path):
    scores, waves = tmp_path / "my scores.csv", tmp_path / "waves.h5"
    output = command("predict", g2net, "-o", scores, "--waveforms", waves, "--detectors", "H1,L1").succeeds()
    assert "160 samples" in output
    table = pd.read_csv(scores, dtype={"id": str})
    labels = get_labels(g2net, table["id"])
    assert list(table.columns) == ["id", "target"]
    assert table["target"].is_unique
    assert compute_auc(table["target"].to_numpy(), labels) > 0.93
    with h5py.File(waves) as file:
        assert file["id"].asstr()[()].tolist() == table["id"].tolist()
        assert (file["signal"].shape, file.attrs["sample_rate"]) == ((160, 2, 2048), 1024)
        snr = np.linalg.norm(file["signal"][()].reshape(160, -1), axis=1)
    assert np.median(snr[~labels]) < 1.5 < 8 < np.median(snr[labels])


def test_scores_are_those_of_the_runs_own_test_split(tmp_path):
    write_g2net(tmp_path / "data", 700)
    train("n2c_effnet_all", tmp_path / "run", f"data.root={tmp_path / 'data'}").succeeds()
    shutil.move(tmp_path / "run/model.ckpt", tmp_path / "alone.ckpt")
    model, test = (
        checkpoint.load(tmp_path / "alone.ckpt"),
        G2NetDataset(tmp_path / "data", 1, False).samples["test"],
    )
    with torch.no_grad():
        expected = model(model.preprocess(torch.from_numpy(test.read(["H1", "L1"])))).sigmoid()
    result = denoise.predict(tmp_path / "data", model=tmp_path / "alone.ckpt")
    assert "model's own spectrum" in result.summary
    np.testing.assert_allclose(result.probabilities[np.isin(result.ids, test.ids)], expected, atol=1e-5)


# Too few samples are all used; of many, only the half or so without a clear merger.
@pytest.mark.parametrize(("count", "noise_like"), [(4, 4), (160, pytest.approx(88, abs=12))])
def test_whitening_adapts_to_other_noise_even_in_a_few_samples(g2net, tmp_path, count, noise_like):
    reference = denoise.predict(g2net)
    order = np.argsort(reference.probabilities)
    chosen = np.sort(np.r_[order[: count // 2], order[-count // 2 :]])
    colour = 40 * np.linspace(2, 0.5, 2049)
    for name in reference.ids[chosen]:
        strain = np.load(next(g2net.rglob(f"{name}.npy")))
        hum = 1e-20 * np.sin(2 * np.pi * 60 * np.arange(4096) / 2048 + int(name, 16) % 6)
        np.save(tmp_path / name, np.fft.irfft(np.fft.rfft(strain) * colour) + hum)
    result = denoise.predict(tmp_path)
    used = int(re.search(r"spectrum from (\d+) of these samples", result.summary)[1])
    assert used == noise_like
    assert np.median(np.abs(result.probabilities - reference.probabilities[chosen])) < 0.1
    assert compute_auc(result.probabilities, get_labels(g2net, result.ids)) > 0.93


def whiten(strain):
    spectra = np.fft.rfft(strain * signal.windows.tukey(4096, 0.1))
    return np.fft.irfft(spectra / np.sqrt(np.mean(np.abs(spectra) ** 2, 0)))


def make_filter(design):
    return lambda strain: signal.sosfiltfilt(signal.zpk2sos(*design), strain)


@pytest.mark.parametrize(
    ("transform", "count", "expected_note"),
    [
        (make_filter(filter_design.bandpass(35, 350, 2048)), 160, r"left is used: 3\d to 3\d\d Hz in H1"),
        (make_filter(filter_design.bandpass(35, 350, 2048)), 2, r"left is used: 3\d to 3\d\d Hz in H1"),
        (make_filter(filter_design.highpass(30, 2048)), 160, r"left is used: [23]\d to 500 Hz in H1"),
        (make_filter(filter_design.notch(60, 2048)), 160, "V1.\nWhitened with"),
        (whiten, 160, "H1, L1, V1: whitened already"),
    ],
)
def test_filtered_and_whitened_samples_score_as_raw_ones_do(g2net, tmp_path, transform, count, expected_note):
    reference, paths = denoise.predict(g2net), sorted(g2net.rglob("*.npy"))[:count]
    for path, strain in zip(paths, transform(np.stack([np.load(path) for path in paths])), strict=True):
        np.save(tmp_path / path.name, strain)
    result = denoise.predict(tmp_path)
    assert re.search(expected_note, result.summary)
    assert np.abs(result.probabilities - reference.probabilities[:count]).mean() < 0.06 + 0.2 / count


def test_samples_without_a_usable_band_are_rejected(g2net, tmp_path):
    for path in sorted(g2net.rglob("*.npy"))[:20]:
        np.save(tmp_path / path.name, make_filter(filter_design.bandpass(300, 480, 2048))(np.load(path)))
    with pytest.raises(denoise.DenoiseError, match="H1 has been filtered and has no usable band"):
        denoise.predict(tmp_path)


def test_kaggles_root_scores_the_unlabelled_test_directory_and_says_so(g2net, tmp_path):
    (tmp_path / "train").symlink_to(g2net / "train")
    (tmp_path / "test/0/0/0").mkdir(parents=True)
    shutil.copy(next(g2net.rglob("*.npy")), tmp_path / "test/0/0/0/00012e3456.npy")
    result = denoise.predict(tmp_path, tmp_path / "out.csv")
    assert "test/, not train/" in result.summary
    assert (tmp_path / "out.csv").read_text().startswith("id,target\n00012e3456,")


def test_a_file_named_like_a_formula_stays_text(g2net, tmp_path):
    for name, path in zip(["=1+1", "@A1", "-2+3", "-a_1", "0042"], g2net.rglob("*.npy"), strict=False):
        shutil.copy(path, tmp_path / f"{name}.npy")
    denoise.predict(tmp_path, tmp_path / "out.csv")
    assert set(pd.read_csv(tmp_path / "out.csv", dtype=str)["id"]) == {
        "'=1+1",
        "'@A1",
        "'-2+3",
        "-a_1",
        "0042",
    }


def test_file_names_that_are_not_utf8_are_escaped(g2net, tmp_path):
    directory = tmp_path / os.fsdecode(b"caf\xe9")
    directory.mkdir()
    shutil.copy(next(g2net.rglob("*.npy")), directory / os.fsdecode(b"\xb5.npy"))
    scores, waveforms = directory / "scores.csv", directory / "waves.h5"
    output = command("predict", directory, "-o", scores, "--waveforms", waveforms).succeeds()
    assert r"caf\udce9" in output
    assert scores.read_text().startswith("id,target\n\\udcb5,")
    with h5py.File(waveforms) as file:
        assert file["id"].asstr()[0] == r"\udcb5"


def test_probabilities_keep_their_order_through_a_csv(tmp_path):
    logits = np.r_[-300, -40, -1, 0, 1, 19.9, 20.1, 40, 40.1, 100, 300]
    pd.Series(compute_probabilities(logits)).to_csv(tmp_path / "p.csv", index=False)
    stored = pd.read_csv(tmp_path / "p.csv")["0"]
    assert (np.diff(stored) > 0).all()
    assert stored[4] == pytest.approx(1 / (1 + np.exp(-1)))


def test_user_errors_are_reported_and_nothing_is_written(finished_run, g2net, tmp_path):
    classifier, unet = (finished_run(name) / "model.ckpt" for name in ("effnet_all", "n2c_unet"))
    damaged = shutil.copytree(g2net, tmp_path / "damaged")
    truncated = sorted(damaged.rglob("*.npy"))[-1]
    truncated.write_bytes(truncated.read_bytes()[:999])
    out, waves = tmp_path / "out.csv", tmp_path / "waves.h5"
    for directory, options, message in [
        (tmp_path / "absent", {}, "is not a directory"),
        (damaged, {"waveforms": waves}, f"{truncated.name} is truncated"),
        (g2net, {"model": unet}, "holds the kind unet2d"),
        (g2net, {"model": classifier, "waveforms": waves}, "recovers no waveforms"),
        (g2net, {"model": classifier, "detectors": "H1,L1,V1"}, "takes H1,L1 only"),
        (g2net, {"detectors": "H1,V1"}, "takes H1,L1 or H1,L1,V1"),
        (g2net, {"waveforms": out}, "both be written"),
        (g2net, {"waveforms": damaged / "training_labels.csv"}, "never overwritten"),
    ]:
        with pytest.raises(denoise.DenoiseError, match=message):
            denoise.predict(directory, out, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["damaged"]


def test_scoring_calls_the_overridable_score_method_with_the_asd(g2net):
    classifier, samples = checkpoint.load(shipped.PREDICT_CHECKPOINT), find_samples(g2net / "train")[:4]
    scorer = Scorer(classifier, samples, None)
    classifier.score = lambda series, asd: asd[0, 200].log().expand(len(series))
    (scored,) = scorer.score_batches(samples)
    np.testing.assert_allclose(scored.logits, scorer.whitener.asd[0, 200].log().item())
