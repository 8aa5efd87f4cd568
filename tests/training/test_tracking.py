import json

import pytest
from commands import Command, train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from wandb.proto.wandb_internal_pb2 import Record
from wandb_server import wandb_server

BLOCK, FILE_HEADER, CHUNK_HEADER = 32768, 7, 7
FULL, LAST = 1, 4
LOG_ONE_STEP = """
import sys
from pathlib import Path
from denoise.train import compose
from denoise.training.runs.tracking import open_tracker

with open_tracker(compose(["experiment=taiji", "logger=wandb"]), Path.cwd(), "the-id") as tracker:
    tracker.logger.log_metrics({"train/loss": 1.0}, int(sys.argv[1]))
"""


@pytest.fixture
def account(tmp_path):
    """A stand-in server, and a way to run commands as a user who has logged in to it."""

    def run(*command):
        home = {"HOME": tmp_path, "WANDB_ERROR_REPORTING": "false"}
        return Command(*command, cwd=tmp_path, env=home).succeeds()

    (tmp_path / "log.py").write_text(LOG_ONE_STEP)
    with wandb_server() as server:
        run("wandb", "login", "--host", server.url, "a" * 40)
        yield server, run


def steps(server):
    return [(row["_step"], row["trainer/global_step"]) for row in map(json.loads, server.history)]


def read_records(job):
    """The records of a job's only offline run. The file is a LevelDB log of protocol buffers."""
    (path,) = job.glob("wandb/offline-run-*/*.wandb")
    content, offset, pending = path.read_bytes(), FILE_HEADER, b""
    while offset + CHUNK_HEADER <= len(content):
        if BLOCK - offset % BLOCK < CHUNK_HEADER:
            offset += BLOCK - offset % BLOCK
            continue
        length, kind = int.from_bytes(content[offset + 4 : offset + 6], "little"), content[offset + 6]
        offset += CHUNK_HEADER + length
        pending += content[offset - length : offset]
        if kind in (FULL, LAST):
            yield Record.FromString(pending)
            pending = b""


def select_records(job, kind):
    return [getattr(record, kind) for record in read_records(job) if record.WhichOneof("record_type") == kind]


def test_each_job_of_a_sweep_is_one_offline_run(tmp_path):
    sweep, home = tmp_path / "sweep", tmp_path / "home"
    home.mkdir()
    settings = "-m", "logger=wandb", "seed=21", "model.lr=1e30,0.001"
    train("n2c_effnet_all", sweep, *settings, env={"HOME": home}).is_refused()
    crashed, good = sweep / "0_n2c_effnet_all", sweep / "1_n2c_effnet_all"
    assert [select_records(job, "exit")[0].exit_code for job in (crashed, good)] == [1, 0]

    first, run = (select_records(job, "run")[0] for job in (crashed, good))
    assert first.run_id != run.run_id
    assert (run.display_name, run.run_group) == ("n2c_effnet_all", str(sweep))
    assert {item.key: json.loads(item.value_json) for item in run.config.update}["model"]["lr"] == 0.001

    def list_logged_keys(job):
        return [item.key or item.nested_key[0] for row in select_records(job, "history") for item in row.item]

    assert {"filter/val/rmse", "filter/preview"} <= set(list_logged_keys(crashed))
    assert {"train/loss", "preview", "report/ROC", "report/Confusion matrix", "results", "test/auc"} <= set(
        list_logged_keys(good)
    )
    assert list_logged_keys(good).count("val/auc") == 3  # two epochs, and the kept weights
    assert list_logged_keys(good).count("trainer/global_step") == len(select_records(good, "history"))
    assert ("*", "trainer/global_step") in [
        (each.glob_name, each.step_metric) for each in select_records(good, "metric")
    ]
    assert "model" in [artifact.type for artifact in select_records(good, "artifact")]
    assert not list(home.rglob("*wandb*"))


def test_asking_for_online_with_no_key_is_refused_rather_than_prompted(tmp_path):
    command = train("n2n_unet", tmp_path, "logger=wandb", "logger.mode=online", env={"HOME": tmp_path})
    assert "wandb login" in command.is_refused()


def test_after_wandb_login_a_run_is_online(account):
    server, run = account
    run("log.py", 10)
    assert steps(server) == [(0, 10)]


def test_after_wandb_offline_nothing_is_sent_until_a_sync_joins_the_jobs_of_a_run(account, tmp_path):
    server, run = account
    run("wandb", "offline")
    server.requests = 0
    for step in 10, 20:
        run("log.py", step)
    assert server.requests == 0
    run("wandb", "sync", *tmp_path.glob("wandb/offline-run-*"))
    assert steps(server) == [(0, 10), (1, 20)]


def test_tensorboard_gets_one_curve_over_a_resumed_run(tmp_path):
    for epochs in 1, 2:
        train("periodic_unet", tmp_path, "logger=tensorboard", f"trainer.max_epochs={epochs}").succeeds()
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("val/rmse")] == [2, 4]
    assert [event.step for event in events.Images("preview")] == [2, 4]
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert events.Scalars("results/test/snr_db")[-1].value == pytest.approx(metrics["test/snr_db"])


def test_the_default_logger_is_a_local_table(finished_run):
    directory = finished_run("effnet_all")
    assert "val/auc" in (directory / "logs/version_0/metrics.csv").read_text()
    assert not (directory / "wandb").exists()


def test_wandb_follows_the_users_run_id_and_directories(tmp_path):
    for name in "elsewhere", "cache":
        (tmp_path / name).mkdir()
    (tmp_path / "log.py").write_text(LOG_ONE_STEP + "    import os; print(os.environ['WANDB_CACHE_DIR'])")
    env = {"WANDB_RUN_ID": "mine", "WANDB_DIR": tmp_path / "elsewhere", "WANDB_CACHE_DIR": tmp_path / "cache"}
    assert (
        str(tmp_path / "cache") in Command("log.py", 1, cwd=tmp_path, env=env | {"HOME": tmp_path}).succeeds()
    )
    assert select_records(tmp_path / "elsewhere", "run")[0].run_id == "mine"


def test_mlflow_gets_one_run_over_an_extension(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    from mlflow import MlflowClient

    for epochs in 1, 2:
        train(
            "periodic_unet", "run", "logger=mlflow", f"trainer.max_epochs={epochs}", cwd=tmp_path
        ).succeeds()
    client = MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    (run,) = client.search_runs([client.get_experiment_by_name("denoise").experiment_id])
    assert (run.info.status, run.data.params["model/lr"]) == ("FINISHED", "0.003")
    assert sorted(point.step for point in client.get_metric_history(run.info.run_id, "val/rmse")) == [2, 4]
    assert (
        run.data.metrics["results/test/snr_db"]
        == json.loads((tmp_path / "run/metrics.json").read_text())["test/snr_db"]
    )
    assert {"model.ckpt", "preview", "report"} <= {
        each.path for each in client.list_artifacts(run.info.run_id)
    }
