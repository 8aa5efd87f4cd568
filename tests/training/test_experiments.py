import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from commands import Command, limit_file_size, train
from configs import EXPERIMENTS

from denoise import checkpoint
from denoise.mergers import shipped
from denoise.training.migration import FORMAT_VERSION


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_every_experiment_leaves_a_complete_run_directory(finished_run, experiment):
    directory = finished_run(experiment)
    assert {"config.yaml", "model.ckpt", "last.ckpt", "report.html"} <= {
        path.name for path in directory.iterdir()
    }
    assert not (directory / "scratch").exists()
    metrics = json.loads((directory / "metrics.json").read_text())
    assert any(name.startswith("test/") for name in metrics)
    assert np.isfinite(list(metrics.values())).all()
    report = (directory / "report.html").read_text()
    assert "simulated" in report.lower()
    assert report.count("data:image/png") >= 2
    assert "http" not in report.partition("data:image/png")[0]
    for name in "model.ckpt", "last.ckpt":
        assert torch.load(directory / name, weights_only=True)["version"] == FORMAT_VERSION
        assert not checkpoint.load(directory / name).training


def test_a_row_trains_on_files_and_says_so(g2net, tmp_path):
    output = train("n2n_effnet_all", tmp_path, f"data.root={g2net}").succeeds()
    assert f"read from files in {g2net}" in (tmp_path / "report.html").read_text()
    assert "test/auc_low" in output
    assert str(tmp_path / "report.html") in output


def test_fine_tuning_starts_from_the_pretrained_network(g2net, tmp_path):
    train("coherent_finetune", tmp_path, f"data.root={g2net}", "model.lr=1e-6").succeeds()
    before, after = (checkpoint.load(tmp_path / name) for name in ("pretrain.ckpt", "model.ckpt"))
    assert (before.provenance["from_files"], after.provenance["from_files"]) == (False, True)
    assert (
        0
        < (after.ranking_statistic.correction[-1].weight - before.ranking_statistic.correction[-1].weight)
        .abs()
        .max()
        < 1e-5
    )


def test_fine_tuning_takes_its_sizes_from_a_named_checkpoint(g2net, tmp_path):
    named = f"pretrain.checkpoint={shipped.PREDICT_CHECKPOINT}"
    train(
        "coherent_finetune",
        tmp_path,
        f"data.root={g2net}",
        named,
        "model.peaks=5",
        "evaluation=denoise.mergers.evaluation.detection",
    ).succeeds()
    before, after = map(checkpoint.load, (shipped.PREDICT_CHECKPOINT, tmp_path / "model.ckpt"))
    assert (after.spec["filters"], after.spec["peaks"]) == (before.spec["filters"], 5)
    assert torch.equal(after.trunk.filters.start, before.trunk.filters.start)


def test_a_filter_is_reused_or_named(finished_run, tmp_path):
    unet = finished_run("n2c_unet") / "model.ckpt"
    assert "Reusing the filter" in train("n2c_effnet_last", tmp_path / "a").succeeds()
    output = train("n2n_effnet_last", tmp_path / "b", f"filter.checkpoint={unet}").succeeds()
    assert "the filter" not in output
    weights = checkpoint.load(tmp_path / "b/model.ckpt").filter.network.output.weight
    assert torch.equal(weights, checkpoint.load(unet).network.output.weight)


@pytest.mark.parametrize(
    ("experiment", "overrides", "message"),
    [
        ("n2c_efnet", [], "n2n_effnet_last"),
        ("n2c_unet", ["scale=huge"], "smoke, laptop, paper"),
        ("n2c_unet", ["model.widht=3"], "widht"),
        ("n2c_unet", ["+trainer.epochs=3"], "epochs"),
        ("n2c_unet", ["trainer.max_epochs=-1"], "set `trainer.max_epochs` or `max_steps`"),
        ("n2c_unet", ["data.root=/no/such"], "/no/such/training_labels.csv"),
        ("n2c_unet", ["model.lr=1e30", "trainer.gradient_clip_val=null"], "so training has stopped"),
        ("n2c_effnet_all", ["filter.checkpoint=/no/such.ckpt"], "no checkpoint at /no/such.ckpt"),
        ("n2c_effnet_all", ["model.backbone.weights=imagenet"], "model.backbone.weights=null"),
    ],
)
def test_an_invalid_setting_gets_a_short_message(tmp_path, experiment, overrides, message):
    command = train(experiment, tmp_path, *overrides)
    assert message in command.is_refused()
    assert "Training the filter" not in command.output
    assert not (tmp_path / "model.ckpt").exists()


def test_no_experiment_lists_them_all(tmp_path):
    message = Command("denoise.train", cwd=tmp_path).is_refused()
    assert all(name in message for name in EXPERIMENTS)


def test_a_bad_file_stops_the_run_before_training(g2net, tmp_path):
    (tmp_path / "train").mkdir()
    (tmp_path / "training_labels.csv").symlink_to(g2net / "training_labels.csv")
    *good, bad = sorted(g2net.rglob("*.npy"))
    for path in good:
        (tmp_path / "train" / path.name).symlink_to(path)
    np.save(tmp_path / "train" / bad.name, np.full((3, 4096), np.nan))
    command = train("n2c_effnet_all", tmp_path / "run", f"data.root={tmp_path}")
    assert bad.name in command.is_refused()
    assert "Training" not in command.output


def test_a_full_disk_leaves_the_last_checkpoint_intact(tmp_path):
    train("n2n_unet", tmp_path, "model.network.width=16").succeeds()
    before = (tmp_path / "last.ckpt").read_bytes()
    (tmp_path / "metrics.json").unlink()
    longer = train(
        "n2n_unet", tmp_path, "model.network.width=16", "trainer.max_epochs=3", before=limit_file_size
    )
    assert "Cannot write" in longer.is_refused()
    assert (tmp_path / "last.ckpt").read_bytes() == before
    assert not list(tmp_path.glob(".partial*"))


@pytest.mark.parametrize(
    ("code", "absent"),
    [("import denoise.cli", "torch"), ("import denoise.series.clean, denoise.training.runs.launch", "pycbc")],
)
def test_heavy_libraries_load_only_where_they_are_used(code, absent):
    subprocess.run([sys.executable, "-c", f"{code}, sys; assert {absent!r} not in sys.modules"], check=True)
