"""Training speed on a GPU at paper scale, beside plain loops over batches that are already on the device.

python benchmarks/gpu_training.py [EXPERIMENT ...] [OVERRIDE ...]

Utilization is the driver's: the fraction of time in which a kernel runs. Reading it needs nvidia-ml-py.
"""

import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.callbacks import LambdaCallback

from denoise.train import compose
from denoise.training.runs.stage import Stage
from denoise.training.runs.tracking import Tracker

DEFAULT_EXPERIMENTS = ("n2c_unet", "effnet_all", "coherent_scan")
WAVEFORM_COUNTS = "data.signals={train:2048,val:64,test:64}"
"""A smaller bank than the paper's takes seconds to generate, and does not change the work of a step."""
WARMUP_STEPS, TIMED_STEPS, PLAIN_TIMED_STEPS = 30, 200, 40
"""The warm-up also empties the loader's queue, which is filled while the first step captures its graph."""
RESIDENT_BATCHES = 8
UTILIZATION_INTERVAL_SECONDS = 0.1
GPU = torch.device("cuda", 0)


class Stopwatch:
    """Times the steps between two calls of `toggle`, and samples the GPU's utilization meanwhile."""

    def __init__(self) -> None:
        self.times: list[float] = []
        self.utilization: list[int] = []

    def toggle(self) -> None:
        torch.cuda.synchronize()
        self.times.append(time.perf_counter())
        if len(self.times) == 1:
            threading.Thread(target=self._sample_utilization, daemon=True).start()

    def format_rate(self, sample_count: int) -> str:
        rate = sample_count / (self.times[1] - self.times[0])
        return f"{rate:9,.0f} samples/s, {statistics.median(self.utilization):3.0f}% utilization"

    def _sample_utilization(self) -> None:
        while len(self.times) == 1:
            time.sleep(UTILIZATION_INTERVAL_SECONDS)
            self.utilization.append(torch.cuda.utilization())


def time_framework(stage: Stage) -> str:
    """Time the steps of `denoise.train`, with the simulation, the preprocessing and the progress bar."""
    stopwatch, step_count = Stopwatch(), WARMUP_STEPS + TIMED_STEPS

    def toggle_stopwatch(trainer: Any, *_: Any) -> None:
        if trainer.global_step in (WARMUP_STEPS, step_count):
            stopwatch.toggle()

    stage.data.epoch_size = step_count * stage.data.batch_size
    stage.callbacks.append(LambdaCallback(on_train_batch_end=toggle_stopwatch))
    with tempfile.TemporaryDirectory() as directory:
        stage.train(Path(directory, "last.ckpt"), Path(directory), Tracker(None))
    return stopwatch.format_rate(TIMED_STEPS * stage.data.batch_size)


def time_plain_loop(stage: Stage, use_bfloat16: bool) -> str:
    """Time eager steps, with the same optimizer and clipping, on preprocessed batches on the GPU."""
    model, data, stopwatch = stage.model.to(GPU).train(), stage.data, Stopwatch()
    loaded = (
        data.transfer_batch_to_device(data.load_training_batch(step), GPU, 0)
        for step in range(RESIDENT_BATCHES)
    )
    batches = [data.transform(batch) for batch in loaded]
    optimizer = torch.optim.AdamW(
        [each for each in model.parameters() if each.requires_grad], 1e-4, fused=True
    )
    for step in range(RESIDENT_BATCHES + PLAIN_TIMED_STEPS):
        if step == RESIDENT_BATCHES:
            stopwatch.toggle()
        batch = batches[step % RESIDENT_BATCHES]
        if "signal" in batch and step % 2:  # as in training, every other step is without Virgo
            batch = batch | {key: batch[key][:, :2] for key in ("input", "signal")}
        with torch.autocast("cuda", torch.bfloat16, enabled=use_bfloat16):
            loss = model.loss(batch)
        optimizer.zero_grad()
        loss.backward()
        model.configure_gradient_clipping(optimizer, stage.config["trainer"]["gradient_clip_val"])
        optimizer.step()
    stopwatch.toggle()
    return stopwatch.format_rate(PLAIN_TIMED_STEPS * data.batch_size)


def main(arguments: list[str]) -> None:
    overrides = [each for each in arguments if "=" in each]
    print(
        f"{torch.cuda.get_device_name()}, torch {torch.__version__}; simulated data, random backbone weights"
    )
    for name in [each for each in arguments if "=" not in each] or DEFAULT_EXPERIMENTS:
        settings = [
            f"experiment={name}",
            "scale=paper",
            WAVEFORM_COUNTS,
            "trainer.max_epochs=1",
            "trainer.limit_val_batches=0",
        ]
        config = compose([*settings, *["model.backbone.weights=null"] * ("effnet" in name), *overrides])
        results = {
            "denoise.train": time_framework(Stage(config)),
            "plain loop, bfloat16": time_plain_loop(Stage(config), use_bfloat16=True),
            "plain loop, float32": time_plain_loop(Stage(config), use_bfloat16=False),
        }
        for label, result in results.items():
            print(f"{name:14} {label:21} {result}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
