"""Train the network that `denoise clean` ships, on synthetic signals and noise only.

python experiments/pretrain_series.py OUT.ckpt --seconds 300 [--start EARLIER.ckpt]
"""

import argparse
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer

from denoise import checkpoint
from denoise.registry import build
from denoise.series.data.pretraining import SyntheticSeriesDataModule
from denoise.series.models.shrinker import Shrinker
from denoise.training.fit import fit

WARM_UP_STEPS, LOG_INTERVAL_STEPS = 50, 200


class TimedDecay(Callback):
    """Lowers the learning rate to zero over `seconds`, and then stops."""

    def __init__(self, seconds: float, lr: float) -> None:
        self.seconds, self.lr, self.start_time = seconds, lr, time.monotonic()
        self.losses: list[float] = []

    def on_train_batch_end(self, trainer: Trainer, _: LightningModule, outputs: Any, *__: Any) -> None:
        elapsed, step = time.monotonic() - self.start_time, trainer.global_step
        remaining_fraction = max(0, 1 - elapsed / self.seconds)
        trainer.optimizers[0].param_groups[0]["lr"] = self.lr * min(
            step / WARM_UP_STEPS, 1.3 * remaining_fraction, 1
        )
        trainer.should_stop = not remaining_fraction
        self.losses.append(outputs["loss"].item())
        if step % LOG_INTERVAL_STEPS == 0:
            print(
                f"{elapsed:.0f} s, step {step}: loss {np.mean(self.losses[-LOG_INTERVAL_STEPS:]):.3f}",
                flush=True,
            )


def pretrain(
    output: Path, seconds: float, start: Path | None, width: int, batch_size: int, lr: float, seed: int
) -> None:
    """Train for `seconds`, from the checkpoint `start` if given, and save float16 weights to `output`."""
    torch.manual_seed(seed)
    model = checkpoint.load(start) if start else build({"kind": "shrinker", "width": width})
    assert isinstance(model, Shrinker)
    workers = (os.cpu_count() or 1) - 1 if torch.cuda.is_available() else 0
    data = SyntheticSeriesDataModule(batch_size, 100_000 * batch_size, workers, seed)
    decay = TimedDecay(seconds, lr)
    try:
        fit(
            model,
            data,
            {"max_epochs": 1, "limit_val_batches": 0, "enable_progress_bar": False},
            callbacks=[decay],
        )
    finally:
        steps = model.provenance.get("steps", 0) + len(decay.losses)
        model.provenance = {"data": data.describe(), "steps": steps}
        checkpoint.save(model.half(), output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--start", type=Path, help="Weights to resume from. Give another --seed with them.")
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--batch-size", type=int, default=48)
    parser.add_argument("--lr", type=float, default=0.006)
    parser.add_argument("--seed", type=int, default=0)
    pretrain(**vars(parser.parse_args()))
