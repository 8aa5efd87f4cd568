"""Training through the whole framework, beside the same model's bare steps."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from bench_inputs import write_g2net_inputs, write_series_input
from bench_timing import Row, run_in_subprocess
from lightning.pytorch.callbacks import LambdaCallback

from denoise.mergers.models.coherent.waveform_network import WaveformNetwork
from denoise.runtime.devices import use_mixed_precision
from denoise.train import compose
from denoise.training.fit import fit
from denoise.training.runs.prerequisite import Prerequisite
from denoise.training.runs.stage import Stage

STEPS_PER_TURN = 8
TIMED_STEPS = {"strain": 40, "series": 240}
SIMULATION_ONLY = ("coherent_scan", "resnet_scan", "scan_finetune", "series_n2c")
ON_TEN_TIMES_THE_FILES = ("coherent", "n2c_unet", "effnet_all", "oddeven_unet")
TARGET_AUC, SAMPLES_PER_CHECK = 0.81, 1024
QUIET = {"enable_progress_bar": False}
ONE_EPOCH = {"max_epochs": 1, "limit_val_batches": 0}


class _TargetReached(Exception):
    pass


def generate_rows(quick: bool, scratch: Path) -> Iterator[Row]:
    names = sorted(path.stem for path in (Path(__file__).parents[1] / "conf/experiment").glob("*.yaml"))
    for name in ["n2n_unet"] if quick else names:
        settings = [f"experiment={name}", f"scale={'smoke' if quick else 'laptop'}"]
        kind = "strain" if "signals" in compose(settings)["data"] else "series"
        steps = STEPS_PER_TURN if quick else TIMED_STEPS[kind]
        for source, overrides in _list_sources(name, kind, quick, scratch):
            (ours, bare), megabytes = run_in_subprocess(
                _measure_rates, settings + overrides, steps, scratch / name / source
            )
            yield Row(f"Training {name}, {source}", "samples/s", ours, megabytes, "bare steps", bare)
    if not quick:
        (ours, megabytes), (theirs, _) = (
            run_in_subprocess(_measure_time_to_target, name, scratch) for name in ("coherent", "effnet_all")
        )
        yield Row(
            f"coherent to AUC {TARGET_AUC}, H1+L1",
            "runs/min",
            60 / ours,
            megabytes,
            "effnet_all",
            60 / theirs,
        )


def _list_sources(name: str, kind: str, quick: bool, scratch: Path) -> Iterator[tuple[str, list[str]]]:
    """Each input that an experiment is timed on, with the overrides that choose it."""
    yield "simulation", []
    if name in SIMULATION_ONLY:
        return
    for factor in (1, 10) if name in ON_TEN_TIMES_THE_FILES else (1,):
        if kind == "strain":
            count = 200 if quick else 1000 * factor
            yield f"{count} files", [f"data.root='{write_g2net_inputs(scratch, count)}'"]
        else:
            count = 150_000 * factor
            yield f"{count} rows", [f"data.root='{write_series_input(scratch, count)}'", "data.period=628"]


def _create_stage(overrides: list[str]) -> Stage:
    config = compose(overrides)
    stage = Stage(config)
    if "filter" in config["stages"]:  # untrained, which costs the same
        stage.model.attach("filter", Prerequisite(config, "filter").stage.model)
    stage.data.load_training_batch(0)  # makes the cached waveforms
    return stage


def _measure_rates(overrides: list[str], steps: int, scratch: Path) -> tuple[float, float]:
    """Samples a second in `fit`, and in a plain loop over the same batches, already loaded.

    The two take turns, so that a busy moment of the machine slows both. The first turn only warms up.
    Work that is done once before training is charged to `fit`, spread over the experiment's usual steps.
    """
    stage, time_plain_loop = _create_stage(overrides), _create_plain_loop(_create_stage(overrides))
    data, start = stage.data, time.perf_counter()
    stage.cache_features(scratch)
    preparation = (time.perf_counter() - start) / (stage.budget["max_epochs"] * data.steps_per_epoch)
    turns: list[tuple[float, float]] = []

    def alternate_loops(trainer: Any, *_: Any) -> None:
        nonlocal start
        if (done := trainer.global_step) % STEPS_PER_TURN == 0:
            turns.append((time.perf_counter() - start, time_plain_loop(range(done - STEPS_PER_TURN, done))))
            start = time.perf_counter()

    data.epoch_size = (STEPS_PER_TURN + steps) * data.batch_size
    settings = stage.config["trainer"] | QUIET | ONE_EPOCH
    fit(stage.model, data, settings, callbacks=[LambdaCallback(on_train_batch_end=alternate_loops)])
    ours, bare = np.sum(turns[1:], axis=0) / steps
    return data.batch_size / (ours + preparation), data.batch_size / bare


def _create_plain_loop(stage: Stage) -> Callable[[range], float]:
    """A function that loads the batches of some steps, and then times a plain loop over them."""
    model, data = stage.model.train(), stage.data
    optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], fused=True)

    def seconds(steps: range) -> float:
        batches, start = [data.load_training_batch(step) for step in steps], time.perf_counter()
        for step, batch in zip(steps, map(data.transform, batches), strict=True):
            if isinstance(model, WaveformNetwork) and step % 2:  # as in training, Virgo is left out
                batch |= {key: batch[key][:, :2] for key in ("input", "signal") if key in batch}
            with use_mixed_precision(model.device, model.fast_in_bfloat16):
                loss = model.loss(batch)
            optimizer.zero_grad()
            loss.backward()
            model.configure_gradient_clipping(optimizer, stage.config["trainer"]["gradient_clip_val"])
            optimizer.step()
        return time.perf_counter() - start

    return seconds


def _measure_time_to_target(experiment: str, scratch: Path) -> float:
    """Seconds of training steps, on the default schedule, until the validation AUC reaches the target."""
    overrides = [f"experiment={experiment}", "data.preprocessing.detectors=[H1,L1]"]
    usual = compose(overrides)
    epochs = usual["trainer"]["max_epochs"] * usual["data"]["epoch_size"] // SAMPLES_PER_CHECK
    stage = _create_stage([*overrides, f"data.epoch_size={SAMPLES_PER_CHECK}"])
    stage.cache_features(scratch / f"race-{experiment}")
    clock: list[float] = []

    def begin(trainer: Any, _: Any) -> None:
        if trainer.progress_bar_metrics.get("val/auc", 0) >= TARGET_AUC:
            raise _TargetReached
        clock.append(-time.perf_counter())

    timer = LambdaCallback(
        on_train_epoch_start=begin, on_validation_start=lambda *_: clock.append(time.perf_counter())
    )
    try:
        fit(
            stage.model,
            stage.data,
            stage.config["trainer"] | QUIET | {"max_epochs": epochs},
            callbacks=[timer],
        )
    except _TargetReached:
        return sum(clock)
    return float("inf")
