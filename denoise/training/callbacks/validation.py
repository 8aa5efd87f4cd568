"""Callbacks that act on the logged loss and validation metrics."""

import logging
import math
from typing import Any

from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from denoise.data.base import SteppedData
from denoise.errors import DenoiseError

log = logging.getLogger(__name__)
GPU_LOSS_CHECK_STEPS = 100
"""Reading the loss makes the host wait for the GPU, so it is read only this often."""


class DivergedError(DenoiseError):
    """The loss is not finite. A hyperparameter search continues after this error, unlike after others."""


def get_logged_metrics(trainer: Trainer, prefix: str) -> dict[str, float]:
    """Return the latest logged values whose keys start with `prefix`."""
    return {key: float(value) for key, value in trainer.callback_metrics.items() if key.startswith(prefix)}


class EpochHistory(Callback):
    """Records one row an epoch, and makes the loggers' curves count finished optimizer steps.

    Attributes:
        rows: `epoch`, `step`, the `train/` values and, if the epoch had any, its last `val/` metrics.
    """

    def __init__(self, log_prefix: str = "") -> None:
        self.log_prefix = log_prefix
        self.rows: list[dict[str, float]] = []
        self._validation: dict[str, float] = {}

    def on_validation_epoch_end(self, trainer: Trainer, model: LightningModule) -> None:
        self._log_position(trainer, model)

    def on_validation_end(self, trainer: Trainer, model: LightningModule) -> None:
        if not trainer.sanity_checking:
            self._validation = get_logged_metrics(trainer, "val/")

    def on_train_epoch_end(self, trainer: Trainer, model: LightningModule) -> None:
        self._log_position(trainer, model)
        row = {"epoch": trainer.current_epoch, **get_logged_metrics(trainer, "train/"), **self._validation}
        self.rows.append(row | {"step": trainer.global_step})
        self._validation = {}
        log.debug("%s%s", self.log_prefix, self.rows[-1])

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]

    @staticmethod
    def _log_position(trainer: Trainer, model: LightningModule) -> None:
        # Lightning takes a logged `step` as the x value. Its own is the index of the last step, one less.
        position = {"step": float(trainer.global_step), "epoch": float(trainer.current_epoch)}
        model.log_dict(position, reduce_fx="max", sync_dist=True)


class KeepBestWeights(Callback):
    """Restores, when training ends, the weights of the best validation.

    Unlike with `ModelCheckpoint`, a curriculum's level ranks ahead of the metric, and the weights are part of
    the training state. A run therefore resumes from one file, which no interruption can leave inconsistent.

    Args:
        monitor: A logged key, such as `val/rmse`.
        mode: `min` or `max`.
    """

    def __init__(self, monitor: str, mode: str = "min") -> None:
        self.monitor, self.sign = monitor, {"min": -1, "max": 1}[mode]
        self.selection_key: list[float] = [-math.inf]
        self.weights: dict[str, Tensor] = {}

    def on_validation_end(self, trainer: Trainer, model: LightningModule) -> None:
        if trainer.sanity_checking or trainer.state.fn != "fit":
            return
        metrics, data = get_logged_metrics(trainer, ""), getattr(trainer, "datamodule", None)
        priority = data.get_selection_key(metrics) if isinstance(data, SteppedData) else []
        if (key := [*priority, self.sign * metrics[self.monitor]]) > self.selection_key:
            self.selection_key = key
            self.weights = {name: value.to("cpu", copy=True) for name, value in model.state_dict().items()}

    def on_fit_end(self, trainer: Trainer, model: LightningModule) -> None:
        if self.weights:
            model.load_state_dict(self.weights)

    def state_dict(self) -> dict[str, Any]:
        return {"selection_key": self.selection_key, "weights": self.weights}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.selection_key, self.weights = state_dict["selection_key"], state_dict["weights"]


class StopOnDivergence(Callback):
    """Raises `DivergedError` when the loss or `monitor` is not finite, before the epoch is checkpointed."""

    def __init__(self, monitor: str) -> None:
        self.monitor = monitor

    def on_train_batch_end(self, trainer: Trainer, model: LightningModule, outputs: Any, *_: Any) -> None:
        if model.device.type == "cpu" or (trainer.global_step + 1) % GPU_LOSS_CHECK_STEPS == 0:
            self._require_finite(trainer, "The loss", outputs["loss"])

    def on_validation_end(self, trainer: Trainer, model: LightningModule) -> None:
        if not trainer.sanity_checking:
            self._require_finite(trainer, self.monitor, trainer.callback_metrics[self.monitor])

    def on_train_epoch_end(self, trainer: Trainer, model: LightningModule) -> None:
        self._require_finite(trainer, "The loss", trainer.callback_metrics.get("train/loss", 0))

    @staticmethod
    def _require_finite(trainer: Trainer, name: str, value: Tensor | float) -> None:
        if not math.isfinite(value):
            raise DivergedError(
                f"{name} is {float(value)} at step {trainer.global_step}, so training has stopped. "
                "Try a lower `model.lr`, or `trainer.gradient_clip_val=1`."
            )


class ValidateAtMaxSteps(Callback):
    """Validates an epoch that `max_steps` cuts short, so that its weights can be selected."""

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        trainer.should_stop |= trainer.global_step == trainer.max_steps
