"""The config groups `optimizer`, `scheduler`, `callbacks` and `logger`, and `ckpt_path`."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from commands import save_blank_png
from commands import train as train_command
from configs import compose_config, create_filter_stage, create_stage
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from denoise.errors import DenoiseError
from denoise.train import train
from denoise.training import fit
from denoise.training.checkpoint_file import read_checkpoint, write_checkpoint
from denoise.training.runs.overrides import parse_override, quote_invalid_values

CALLBACKS = "lightning.pytorch.callbacks"


@pytest.fixture(autouse=True)
def _skip_rendering(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", save_blank_png)


def run_training(directory, *overrides):
    """Train in this process, and return the contents of last.ckpt."""
    train(
        OmegaConf.create(compose_config("periodic_unet", "trainer.enable_progress_bar=false", *overrides)),
        directory,
    )
    return read_checkpoint(directory / "last.ckpt")


def get_history(last):
    return last["callbacks"]["EpochHistory"]["rows"]


@pytest.mark.parametrize(
    ("overrides", "name", "group"),
    [
        (
            ["optimizer=sgd", "scheduler=none", "+model.weight_decay=0.5"],
            "SGD",
            {"momentum": 0.9, "lr": 3e-3, "weight_decay": 0.5},
        ),
        (
            ["optimizer._target_=torch.optim.RMSprop", "optimizer.lr=0.02", "scheduler=none"],
            "RMSprop",
            {"lr": 0.02},
        ),
        (
            ["scheduler._target_=torch.optim.lr_scheduler.ExponentialLR", "+scheduler.gamma=0.5"],
            "AdamW",
            {"lr": 3e-3 / 4},
        ),
        (
            [
                "scheduler._target_=torch.optim.lr_scheduler.ExponentialLR",
                "+scheduler={gamma:0.5,interval:step}",
            ],
            "AdamW",
            {"lr": 3e-3 / 16},
        ),
    ],
)
def test_the_optimizer_and_the_scheduler_follow_the_config(tmp_path, overrides, name, group):
    last = run_training(tmp_path, *overrides)
    (actual,) = last["optimizer_states"][0]["param_groups"]
    assert last["optimizer_name"] == name
    assert {key: actual[key] for key in group} == pytest.approx(group)


@pytest.mark.parametrize(
    ("settings", "interrupted_epoch", "epoch_count"),
    [
        (["scheduler=plateau", "scheduler.patience=0", "+scheduler.threshold=0.9"], 2, 4),
        (["callbacks=early_stopping", "callbacks.early_stopping={min_delta:9,patience:1}"], 2, 2),
        (["+trainer.val_check_interval=0.5", "+trainer.accumulate_grad_batches=2"], 1, 4),
        (["trainer.max_steps=7", "model.dropout=0.3"], 2, 4),
    ],
)
def test_resuming_is_exact_with_other_components(
    tmp_path, monkeypatch, settings, interrupted_epoch, epoch_count
):
    def write_and_interrupt(contents, path):
        write_checkpoint(contents, path)
        if len(get_history(contents)) == interrupted_epoch:
            raise InterruptedError

    settings = [*settings, "trainer.max_epochs=4"]
    expected = run_training(tmp_path / "uninterrupted", *settings)
    with monkeypatch.context() as patch:
        patch.setattr(fit, "write_checkpoint", write_and_interrupt)
        with pytest.raises(InterruptedError):
            run_training(tmp_path / "resumed", *settings)
    actual = run_training(tmp_path / "resumed", *settings)
    assert len(get_history(expected)) == epoch_count
    assert get_history(actual) == get_history(expected)
    torch.testing.assert_close(actual["state_dict"], expected["state_dict"], rtol=0, atol=0)
    if "scheduler=plateau" in settings:
        assert actual["optimizer_states"][0]["param_groups"][0]["lr"] == pytest.approx(3e-3 / 8)


def test_any_callback_and_logger_can_be_named(tmp_path):
    run_training(
        tmp_path / "run",
        f"+trainer.callbacks=[{{_target_:{CALLBACKS}.LearningRateMonitor}}]",
        "+trainer.log_every_n_steps=1",
        f"+callbacks.best={{_target_:{CALLBACKS}.ModelCheckpoint,monitor:auto,filename:best}}",
        f"+logger={{_target_:lightning.pytorch.loggers.CSVLogger,save_dir:'{tmp_path}',name:mine}}",
    )
    curves = pd.read_csv(tmp_path / "mine/version_0/metrics.csv")
    assert {"lr-AdamW", "train/loss", "results/test/snr_db"} <= set(curves)
    assert curves.dropna(subset="val/rmse")[["epoch", "step"]].to_numpy().tolist() == [[0, 2], [1, 4]]
    assert read_checkpoint(next(tmp_path.rglob("best.ckpt")))["model"]["kind"] == "unet1d"


def test_an_earlier_stage_has_its_own_components():
    overrides = "optimizer=sgd", "callbacks=early_stopping"
    (stopping,) = create_stage("n2c_effnet_all", *overrides).callbacks
    assert (stopping.monitor, stopping.mode) == ("val/auc", "max")
    default = create_filter_stage("n2c_effnet_all").cached_model_path
    assert create_filter_stage("n2c_effnet_all", *overrides).cached_model_path == default
    assert (
        create_filter_stage("n2c_effnet_all", "optimizer@filter.optimizer=sgd").cached_model_path != default
    )


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("optimizer._target_=torch.optim.Adan", "Cannot create `optimizer`.*Adan"),
        ("+optimizer.momentum=0.9", "momentum"),
        ("+scheduler.interval=hour", "must be step or epoch"),
        ("scheduler._target_=torch.optim.lr_scheduler.StepLR", "step_size"),
        ("+callbacks.mine.patience=1", "`callbacks.mine` has no `_target_`"),
        (f"+callbacks.mine._target_={CALLBACKS}.EarlyStopping", "Cannot create `callbacks.mine`.*monitor"),
        ("+trainer.logger=false", "`logger` group"),
        ("ckpt_path=absent.ckpt", "no checkpoint at absent.ckpt"),
    ],
)
def test_an_invalid_component_gets_a_message(tmp_path, override, message):
    with pytest.raises(DenoiseError, match=message):
        run_training(tmp_path, override)


def test_ckpt_path_resumes_a_last_checkpoint_and_starts_from_a_model(finished_run, tmp_path):
    source = finished_run("periodic_unet")
    extended = shutil.copytree(source, tmp_path / "extended")
    expected = run_training(extended, "trainer.max_epochs=3", f"ckpt_path={extended}/last.ckpt")
    awkward = shutil.copy(source / "last.ckpt", tmp_path / "epoch=1-step=4.ckpt")
    actual = run_training(tmp_path / "resumed", "trainer.max_epochs=3", f"ckpt_path={awkward}")
    assert [row["step"] for row in get_history(actual)] == [2, 4, 6]
    torch.testing.assert_close(actual["state_dict"], expected["state_dict"], rtol=0, atol=0)

    started = run_training(tmp_path / "started", "seed=5", "model.lr=0", f"ckpt_path={source}/model.ckpt")
    assert [row["step"] for row in get_history(started)] == [2, 4]
    torch.testing.assert_close(started["state_dict"], read_checkpoint(source / "model.ckpt")["state_dict"])
    for override, message in ("model.width=8", "do not fit"), ("optimizer=sgd", "state of AdamW"):
        with pytest.raises(DenoiseError, match=message):
            run_training(tmp_path / "refused", override, f"ckpt_path={awkward}")


def test_ckpt_path_on_other_data_keeps_neither_the_old_best_weights_nor_the_old_scale(finished_run, tmp_path):
    contents, source = read_checkpoint(finished_run("periodic_unet") / "last.ckpt"), tmp_path / "source.ckpt"
    contents["callbacks"]["KeepBestWeights"]["selection_key"] = [0.0]  # an RMSE that nothing beats
    write_checkpoint(contents, source)
    np.save(tmp_path / "loud.npy", np.random.default_rng(0).normal(0, 3000, 15_000))
    data = f"data.root={tmp_path}/loud.npy", "data.period=100"
    run_training(tmp_path / "run", "trainer.max_epochs=3", f"ckpt_path={source}", *data)
    result, last = (read_checkpoint(tmp_path / "run" / name) for name in ("model.ckpt", "last.ckpt"))
    torch.testing.assert_close(result["state_dict"], last["state_dict"], rtol=0, atol=0)
    assert result["preprocessing"]["scale"] == pytest.approx(3000, rel=0.05)


def test_hydras_own_optuna_sweeper_runs_in_a_non_ascii_directory(tmp_path):
    sweeper = "hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "hydra.sweeper.n_jobs=1"
    train_command(
        "periodic_unet", "données", "-m", *sweeper, "model.lr=interval(0.001,0.1)", cwd=tmp_path
    ).succeeds()
    values = [json.loads(path.read_text())["val/rmse"] for path in tmp_path.glob("données/*/metrics.json")]
    assert len(values) == 2
    assert OmegaConf.load(tmp_path / "données/optimization_results.yaml").best_value == min(values)


@given(st.lists(st.from_regex(r"/[a-zé数 ()=&#']{0,8}[é数=]", fullmatch=True), min_size=1, max_size=3))
def test_paths_reach_hydra_as_they_were_typed(paths):
    single, listed = quote_invalid_values([f"run_dir={paths[0]}", f"plugins=[{','.join(paths)}]"])
    assert (parse_override(single).value(), parse_override(listed).value()) == (paths[0], paths)
