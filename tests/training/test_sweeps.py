import json
import subprocess
import sys
import time

import pandas as pd
import pytest
from commands import OFFLINE, Command, denoise, train
from configs import compose_config
from omegaconf import OmegaConf

from denoise.runtime.cache import build_once
from denoise.runtime.locks import lock_directory
from denoise.train import train as train_from_python


def test_a_sweep_gives_each_job_a_directory_and_becomes_a_table(tmp_path):
    train("effnet_last", tmp_path, "-m", "seed=0,1", "model.lr=0.001,0.01").succeeds()
    output = denoise("table", tmp_path).succeeds()
    table = pd.read_csv(tmp_path / "summary.csv", index_col="run")
    aucs = [
        json.loads((tmp_path / f"{job}_effnet_last/metrics.json").read_text())["test/auc"] for job in (1, 3)
    ]
    row = table.loc["effnet_last model.lr=0.01"]
    assert (len(table), row["seeds"]) == (2, 2)
    assert [row["test/auc mean"], row["test/auc std"]] == pytest.approx(
        pd.Series(aucs).agg(["mean", "std"]).tolist()
    )
    assert "Simulated" in output
    assert (tmp_path / "summary.png").read_bytes().startswith(b"\x89PNG")


def test_a_failed_job_leaves_its_traceback_and_the_others_finish(tmp_path):
    assert (
        "must be `best` or `last`" in train("n2n_unet", tmp_path, "-m", "model.keep=worst,last").is_refused()
    )
    assert "Traceback" in (tmp_path / "0_n2n_unet/train.log").read_text()
    assert "Traceback" not in (tmp_path / "1_n2n_unet/train.log").read_text()
    assert f"not finished: {tmp_path / '0_n2n_unet'}" in denoise("table", tmp_path).succeeds()


def test_parallel_jobs_build_a_shared_filter_once(tmp_path):
    launcher = "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
    sweep = "-m", "experiment=n2c_effnet_last,n2c_effnet_all", "scale=smoke", "seed=11", f"run_dir={tmp_path}"
    # Not a fork, which at its exit would wait minutes for joblib's idle workers.
    subprocess.run(
        [sys.executable, "-m", "denoise.train", *sweep, *OFFLINE, *launcher], check=True, timeout=280
    )
    logs = "".join(path.read_text() for path in tmp_path.glob("*/train.log"))
    assert (logs.count("Training the filter"), logs.count("Reusing the filter")) == (1, 1)
    assert len(list(tmp_path.glob("*/metrics.json"))) == 2


def test_a_killed_builder_blocks_no_one(tmp_path):
    target = tmp_path / "entry/bank"
    (tmp_path / "builder.py").write_text(
        "import pathlib, time\nfrom denoise.runtime.cache import build_once\n"
        f"build_once(pathlib.Path({str(target)!r}), lambda path: (path.write_text('half'), time.sleep(300)))"
    )
    builder = Command(tmp_path / "builder.py")
    while not list(target.parent.glob(".partial*")) and builder.process.is_alive():
        time.sleep(0.01)
    builder.process.kill()
    assert builder.wait() == -9
    assert build_once(target, lambda path: path.write_text("whole")).read_text() == "whole"
    with lock_directory(target.parent):
        assert not list(target.parent.glob(".partial*"))


def test_the_validation_metric_is_returned_for_sweepers(tmp_path):
    returned = train_from_python(OmegaConf.create(compose_config("n2n_unet")), tmp_path)
    assert returned == json.loads((tmp_path / "metrics.json").read_text())["val/rmse"]


def test_fetch_says_what_to_do_with_no_network():
    assert "huggingface.co/timm/efficientnet_b0.ra_in1k" in denoise("fetch").is_refused()
