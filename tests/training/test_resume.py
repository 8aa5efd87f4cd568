import json
import os
import random
import shutil
import signal
import time

import pytest
import torch
from commands import on_two_nodes, train

from denoise import checkpoint
from denoise.training.checkpoint_file import read_checkpoint

LONG = "filter.trainer.max_epochs=12", "trainer.max_epochs=14", "trainer.enable_progress_bar=false"


def assert_same_result(one, other):
    weights = [read_checkpoint(directory / "model.ckpt")["state_dict"] for directory in (one, other)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert (one / "metrics.json").read_text() == (other / "metrics.json").read_text()


def count_log_lines(directory):
    return (
        len((directory / "train.log").read_text().splitlines()) if (directory / "train.log").exists() else 0
    )


def interrupt(command, directory, lines, pause, number):
    """Send a signal `pause` seconds after the log has reached so many lines. True if that ended the run."""
    while command.process.is_alive() and count_log_lines(directory) < lines:
        time.sleep(0.005)
    time.sleep(pause)
    if command.process.is_alive():
        os.kill(command.process.pid, number)
    command.wait()
    assert (directory / "metrics.json").exists() or command.process.exitcode != 0
    return not (directory / "metrics.json").exists()


def test_twenty_kills_at_random_moments_lose_nothing(finished_run, tmp_path):
    finished_run("n2c_effnet_all")  # fills the cache with waveforms

    def copy_cache(name):
        skipped = shutil.ignore_patterns("stages", ".*")
        return {
            "DENOISE_CACHE": shutil.copytree(os.environ["DENOISE_CACHE"], tmp_path / name, ignore=skipped)
        }

    train("n2c_effnet_all", tmp_path / "unbroken", *LONG, env=copy_cache("cache")).succeeds()
    rng, kills, attempt = random.Random(0), 0, 0
    while kills < 20:
        attempt += 1
        directory, env = tmp_path / f"broken{attempt}", copy_cache(f"cache{attempt}")
        while kills < 20:
            number = rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
            moment = count_log_lines(directory) + rng.randint(0, 3), rng.uniform(0, 0.1)
            if not interrupt(train("n2c_effnet_all", directory, *LONG, env=env), directory, *moment, number):
                break
            kills += 1
            for path in [*directory.glob("[a-z]*.ckpt"), *env["DENOISE_CACHE"].rglob("[a-z]*.ckpt")]:
                checkpoint.load(path)
        train("n2c_effnet_all", directory, *LONG, env=env).succeeds()
        assert_same_result(directory, tmp_path / "unbroken")
        assert not list(directory.rglob(".partial*"))


@pytest.mark.parametrize("experiment", ["coherent", "periodic_unet"])
def test_resuming_with_other_workers_gives_the_same_weights(tmp_path, experiment):
    train(experiment, tmp_path / "unbroken", "trainer.max_epochs=8").succeeds()
    directory = tmp_path / "broken"
    assert interrupt(train(experiment, directory, "trainer.max_epochs=8"), directory, 3, 0, signal.SIGKILL)
    train(experiment, directory, "trainer.max_epochs=8", "++data.workers=1").succeeds()
    assert_same_result(directory, tmp_path / "unbroken")
    assert (directory / "train.log").read_text().count("'epoch': 0") == 1


def test_two_processes_stop_on_sigterm_and_resume_to_the_same_weights(tmp_path):
    def start(directory):
        return on_two_nodes(
            "experiment=n2c_unet", "scale=smoke", "trainer.max_epochs=12", f"run_dir={directory}"
        )

    for rank in start(tmp_path / "unbroken"):
        rank.succeeds()
    rank_zero, other = start(tmp_path / "broken")
    assert interrupt(other, tmp_path / "broken", 4, 0, signal.SIGTERM)
    assert rank_zero.wait() != 0
    for rank in start(tmp_path / "broken"):
        rank.succeeds()
    assert_same_result(tmp_path / "broken", tmp_path / "unbroken")


def test_the_same_seed_gives_the_same_result_and_another_does_not(finished_run, tmp_path):
    for seed in 0, 1:
        train("effnet_all", tmp_path / str(seed), f"seed={seed}").succeeds()
    assert_same_result(tmp_path / "0", finished_run("effnet_all"))
    with pytest.raises(AssertionError):
        assert_same_result(tmp_path / "0", tmp_path / "1")


def test_a_finished_run_is_never_overwritten(finished_run, g2net, tmp_path):
    directory = shutil.copytree(finished_run("n2n_unet"), tmp_path / "run")
    results = {
        name: (directory / name).read_bytes() for name in ("model.ckpt", "metrics.json", "config.yaml")
    }
    assert "already finished" in train("n2n_unet", directory).succeeds()
    assert (
        "model.network.width (4 then, 8 now)"
        in train("n2n_unet", directory, "model.network.width=8").is_refused()
    )
    assert "data.files" in train("n2n_unet", directory, f"data.root={g2net}").is_refused()
    assert "can only grow" in train("n2n_unet", directory, "trainer.max_epochs=1").is_refused()
    assert results == {name: (directory / name).read_bytes() for name in results}

    train("n2n_unet", directory, "trainer.max_epochs=3").succeeds()
    assert json.loads((directory / "metrics.json").read_text())["train/steps"] == 6
    assert results == {name: (directory / "after-4-steps" / name).read_bytes() for name in results}


def test_a_directory_with_someone_elses_files_is_refused(tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    assert "not from a denoise run" in train("n2n_unet", tmp_path).is_refused()
    assert (tmp_path / "config.yaml").read_text() == "mine"
