"""Callbacks that let an interrupted run end with the same weights as an uninterrupted one."""

import signal
from pathlib import Path
from typing import Any

import numpy as np
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.callbacks.early_stopping import EarlyStoppingReason

from denoise.runtime.devices import seed_generators


class SaveLast(ModelCheckpoint):
    """Replaces the checkpoint at `path` after each epoch."""

    def __init__(self, path: Path) -> None:
        super().__init__(path.parent, path.stem, save_on_train_epoch_end=True, enable_version_counter=False)

    def state_dict(self) -> dict[str, Any]:
        return {}  # the base class stores absolute paths, and a run directory may move


class ExactResume(Callback):
    """Makes an epoch independent of whether the process restarted before it.

    Args:
        seed: With the epoch and the rank, it seeds torch's generators, which dropout uses.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._sigterm_handler = signal.getsignal(signal.SIGTERM)

    def on_load_checkpoint(
        self, trainer: Trainer, model: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        """Mark an epoch that was checkpointed at its end as completed.

        With `max_steps` set, Lightning would re-enter it, and count an epoch that trains nothing.
        """
        loop = checkpoint["loops"]["fit_loop"]
        epochs, batches = loop["epoch_progress"], loop["epoch_loop.batch_progress"]
        if epochs["total"]["processed"] == epochs["total"]["started"]:
            for counts in epochs["total"], epochs["current"]:
                counts["completed"] = counts["processed"]
            batches |= {"current": dict.fromkeys(batches["current"], 0), "is_last_batch": False}

    def on_train_start(self, trainer: Trainer, model: LightningModule) -> None:
        # `EarlyStopping` restores its counters, but would train one more epoch before it stopped again.
        reasons = {callback.stopping_reason for callback in trainer.early_stopping_callbacks}
        trainer.should_stop |= bool(reasons - {EarlyStoppingReason.NOT_STOPPED})
        # Lightning's handler exits with status 0, pre-empts submitit's requeueing, and can hang DDP.
        # Every file is written atomically, so there is nothing to clean up.
        if signal.getsignal(signal.SIGTERM) is not self._sigterm_handler:
            signal.signal(signal.SIGTERM, self._sigterm_handler)

    def on_train_epoch_start(self, trainer: Trainer, model: LightningModule) -> None:
        entropy = [self.seed, trainer.current_epoch, trainer.global_rank]
        seed_generators(np.random.SeedSequence(entropy).generate_state(1).item(), model.device)
