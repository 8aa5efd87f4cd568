"""Releases 0.1 and 0.2 wrote fixtures/runs and fixtures/runs/0.2. Their reports and logs are left out."""

import json
import shutil

import pytest
import torch
import yaml
from commands import ROOT, denoise, train
from configs import compose_config, create_stage

from denoise import checkpoint
from denoise.train import compose
from denoise.training.checkpoint_file import read_checkpoint
from denoise.training.migration import MOVED_MODULES
from denoise.training.runs.directory import RunDirectory
from denoise.training.runs.overrides import find_overridden_keys
from denoise.training.runs.stored_config import select_config

FIXTURES = ROOT / "tests/fixtures/runs"


@pytest.fixture
def copy_released_run(tmp_path):
    return lambda name: shutil.copytree(FIXTURES / name, tmp_path / name.replace("/", "-"))


def read_metrics(directory):
    return json.loads((directory / "metrics.json").read_text())


def read_history(directory):
    return read_checkpoint(directory / "last.ckpt")["callbacks"]["EpochHistory"]["rows"]


@pytest.mark.parametrize("release", ["", "0.2/"])
def test_a_finished_run_is_left_as_it_is(copy_released_run, release):
    directory = copy_released_run(f"{release}finished")
    before = {path: path.read_bytes() for path in directory.iterdir()}
    assert "already finished" in train("periodic_unet", directory).succeeds()
    assert before == {path: path.read_bytes() for path in before}
    assert "periodic_unet" in denoise("table", directory).succeeds()


@pytest.mark.parametrize("release", ["", "0.2/"])
def test_an_interrupted_run_ends_as_the_release_would_have(copy_released_run, release):
    directory = copy_released_run(f"{release}interrupted")
    train("n2c_unet", directory, "trainer.precision=32-true").succeeds()
    assert read_history(directory)[:1] == read_history(FIXTURES / f"{release}interrupted")
    unbroken = json.loads((FIXTURES / f"{release}unbroken_metrics.json").read_text())
    assert read_metrics(directory) == pytest.approx(unbroken, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "experiment"),
    [
        ("finished", "periodic_unet"),
        ("staged", "n2n_effnet_last"),
        ("coherent", "coherent_scan"),
        ("pretrained", "coherent_finetune"),
        ("0.2/search", "coherent_scan"),
    ],
)
def test_a_run_is_extended_from_its_own_weights(copy_released_run, name, experiment):
    directory, original = copy_released_run(name), RunDirectory(FIXTURES / name)
    output = train(experiment, directory, "trainer.max_epochs=3").succeeds()
    earlier, now = read_history(original.path), read_history(directory)
    assert (now[: len(earlier)], len(now)) == (earlier, 3)
    assert "Training the" not in output
    record = RunDirectory(directory).read_record()
    assert (record["id"], record["identity"]) == (
        original.read_record()["id"],
        original.read_record()["identity"],
    )
    assert not any(f"{old}." in (directory / "config.yaml").read_text() for old in MOVED_MODULES)
    # A few steps leave each weight near where it was, and no random start would be.
    before, after = (
        dict(checkpoint.load(each / "last.ckpt").named_parameters()) for each in (original, directory)
    )
    torch.testing.assert_close(after, before, rtol=0, atol=0.02)
    if original.is_finished:
        assert read_metrics(next(directory.glob("after-*-steps"))) == original.read_metrics()


def test_a_command_may_set_a_key_that_the_experiment_has_since_lost(copy_released_run):
    assert "peaks" not in compose_config("coherent_scan")["model"]
    directory = copy_released_run("coherent")
    assert "already finished" in train("coherent_scan", directory, "model.peaks=4").succeeds()
    assert "model.peaks (4 then, 5 now)" in train("coherent_scan", directory, "model.peaks=5").is_refused()


def test_a_sweep_resumes_in_its_directories(copy_released_run, tmp_path):
    copy_released_run("finished").rename(tmp_path / "0_periodic_unet")
    output = train("periodic_unet,taiji", tmp_path, "-m", "model.lr=3e-3", "data.root=null").succeeds()
    assert output.count("already finished") == output.count("Training taiji") == 1


def test_the_coherent_fixtures_have_the_old_names_of_weights():
    for path in "coherent/last.ckpt", "pretrained/last.ckpt", "pretrained/pretrain.ckpt":
        assert any(name.startswith("judge.") for name in read_checkpoint(FIXTURES / path)["state_dict"])


def test_changed_defaults_give_way_to_the_directory_and_typed_settings_do_not(copy_released_run, tmp_path):
    (tmp_path / "experiment").mkdir()
    changes = {
        "defaults": ["periodic_unet", {"override /model": "cae1d"}, "_self_"],
        "name": "periodic_unet",
        "data": {"_target_": "denoise.series.data.pairs.OddEvenPairs", "new_key": 1},
        "trainer": {"max_epochs": 1},
    }
    (tmp_path / "experiment/changed.yaml").write_text(f"# @package _global_\n{yaml.dump(changes)}")
    directory = copy_released_run("finished")

    def repeat_command(*overrides):
        return train("changed", directory, f"--config-dir={tmp_path}", *overrides)

    assert "model.kind=unet1d" in repeat_command("trainer.max_epochs=3", "model.lr=3e-3").succeeds()
    assert "already finished" in repeat_command().succeeds()
    assert len(read_history(directory)) == 3
    assert "differs in model.lr (0.003 then, 0.01 now). " in repeat_command("model.lr=0.01").is_refused()


@pytest.mark.parametrize(
    ("overrides", "key", "value"),
    [
        (["seed=1"], "seed", 1),
        (["filter.trainer.max_epochs=5"], "filter.trainer.max_epochs", 5),
        (["data.signals={val:30}"], "data.signals", {"train": 64, "val": 30, "test": 24}),
        (["model@filter.model=unet2d"], "filter.model.kind", "unet2d"),
        (["+model.gain=0.5"], "model.gain", 0.5),
        (["~model.weight_decay"], "model.weight_decay", None),
        (["data.workers=2"], "filter.data.workers", 2),
        (["trainer=ddp"], "trainer.devices", "auto"),
        (["logger=tensorboard"], "logger", {"kind": "tensorboard"}),
        (["optimizer=sgd"], "optimizer._target_", "torch.optim.SGD"),
        (["scale=laptop"], "model.backbone.weights", "imagenet"),
        ([], "model.backbone.weights", None),
    ],
)
def test_what_is_typed_or_belongs_to_the_job_comes_from_the_command(overrides, key, value):
    requested = compose(["experiment=n2n_effnet_last", "scale=smoke", *overrides])
    found = select_config(
        requested, set(find_overridden_keys(overrides, requested)), RunDirectory(FIXTURES / "staged")
    )
    for name in key.split("."):
        found = found.get(name)
    assert found == value


def test_under_unchanged_defaults_a_forgotten_override_is_refused(tmp_path):
    train("periodic_unet", tmp_path, "seed=1").succeeds()
    assert "seed (1 then, 0 now)" in train("periodic_unet", tmp_path).is_refused()


def test_an_identity_names_no_module():
    assert "denoise" not in json.dumps(create_stage("periodic_unet").identity)
