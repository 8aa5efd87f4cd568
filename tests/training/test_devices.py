import json
import os
import shutil

import pytest
import torch
from commands import OFFLINE, on_two_nodes, train
from configs import EXPERIMENTS, create_stage

from denoise import checkpoint
from denoise.evaluation.base import evaluate_split
from denoise.training.checkpoint_file import read_checkpoint

DDP = "trainer=ddp", "trainer.devices=2", "trainer.accelerator=cpu"


@pytest.mark.parametrize("classifiers", [False, True])
def test_every_experiment_runs_on_two_nodes(tmp_path, classifiers):
    names = [name for name in EXPERIMENTS if ("effnet" in name) == classifiers]
    sweep = (
        "-m",
        f"experiment={','.join(names)}",
        "scale=smoke",
        f"seed={7 + classifiers}",
        f"run_dir={tmp_path}",
    )
    rank_zero, other = (rank.succeeds() for rank in on_two_nodes(*sweep, *OFFLINE * classifiers))
    assert len(list(tmp_path.glob("*/metrics.json"))) == rank_zero.count("/report.html") == len(names)
    assert "report.html" not in other
    assert rank_zero.count("Training the filter") == 2 * classifiers


def test_spawned_processes_count_an_odd_number_of_samples_once(tmp_path):
    odd = (
        "data.signals.val=257",
        "data.signals.test=131",
        "data.curriculum.loudness=1",
        "trainer.max_epochs=1",
    )
    train("n2c_unet", tmp_path, *odd, *DDP, "trainer.precision=32-true").succeeds()
    metrics, model = (
        json.loads((tmp_path / "metrics.json").read_text()),
        checkpoint.load(tmp_path / "model.ckpt"),
    )
    alone = {
        split: evaluate_split(model, create_stage("n2c_unet", *odd).data, split) for split in ("val", "test")
    }
    assert metrics["test/samples"] == 131
    assert metrics["test/rmse"] == pytest.approx(alone["test"]["rmse"], rel=1e-6)
    (epoch,) = read_checkpoint(tmp_path / "last.ckpt")["callbacks"]["EpochHistory"]["rows"]
    assert epoch["val/rmse"] == pytest.approx(alone["val"]["rmse"], rel=1e-6)
    assert epoch["step"] == 2  # 16 samples in global batches of 8
    assert len(list(tmp_path.rglob("metrics.csv"))) == 1


def test_a_run_goes_on_with_more_devices(finished_run, tmp_path):
    directory = shutil.copytree(finished_run("n2n_unet"), tmp_path / "run")
    for rank in on_two_nodes(
        "experiment=n2n_unet", "scale=smoke", f"run_dir={directory}", "trainer.max_epochs=3"
    ):
        rank.succeeds()
    assert json.loads((directory / "metrics.json").read_text())["train/steps"] == 6


def test_ranks_draw_different_noise():
    data = create_stage("effnet_all").data
    one, other = (
        batch["strain"] - batch["signal"] for batch in (data.load_training_batch(0, r, 2) for r in (0, 1))
    )
    assert len(one) == len(other) == data.batch_size // 2
    assert torch.corrcoef(torch.stack([one, other]).diff().flatten(1) * 1e21)[0, 1].abs() < 0.05


def test_submitit_runs_one_task_a_device(tmp_path):
    local = "hydra/launcher=submitit_local", "hydra.launcher.tasks_per_node=2"
    train("n2n_unet", tmp_path, "-m", *local, *DDP).succeeds()
    assert (tmp_path / "0_n2n_unet/train.log").read_text().count("/report.html") == 1


def test_the_slurm_preset_asks_for_gpus_tasks_time_and_requeueing(tmp_path):
    for name in "sbatch", "srun":  # stand-ins that keep the batch file and decline it
        (tmp_path / name).write_text(f'#!/bin/sh\ncp "$1" {tmp_path}/submitted\nexit 1\n')
        (tmp_path / name).chmod(0o755)
    settings = "-m", "cluster=slurm", "cluster.gpus=2", "cluster.partition=gpu", "data.root=g2net"
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    assert train("effnet_all,n2c_effnet_all", tmp_path / "sweep", *settings, env={"PATH": path}).wait() == 1
    submitted = (tmp_path / "submitted").read_text()
    for option in "gpus-per-node=2", "ntasks-per-node=2", "time=720", "partition=gpu", "requeue", "array=0-1":
        assert f"#SBATCH --{option}" in submitted
