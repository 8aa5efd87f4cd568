"""Training with the package's default Trainer settings and callbacks, free of Hydra."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar, TQDMProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from denoise.data.base import SteppedData
from denoise.errors import DenoiseError
from denoise.runtime.devices import choose_accelerator, is_bfloat16_faster
from denoise.runtime.log_levels import use_log_level
from denoise.training import ranks
from denoise.training.callbacks import (
    EpochHistory,
    ExactResume,
    KeepBestWeights,
    SaveLast,
    StopOnDivergence,
    ValidateAtMaxSteps,
)
from denoise.training.checkpoint_file import read_checkpoint, write_checkpoint
from denoise.training.model import Model

TRAINER_DEFAULTS = {
    "accelerator": "auto",
    "devices": 1,
    "precision": "auto",
    "enable_model_summary": False,
    "enable_autolog_hparams": False,
    "num_sanity_val_steps": 0,
}
IGNORED_WARNINGS = (
    "does not have many workers",
    "in eval mode",
    "logging interval",
    "LeafSpec",
    "GPU available but not used",
    "`srun` command is available",
    "exists and is not empty",
    "was called before the ``update`` method",
)
SCORE_KEEPERS = ("KeepBestWeights", "EarlyStopping")
"""The state keys of the callbacks that compare a validation with earlier ones."""
History = list[dict[str, float]]
"""The rows of `EpochHistory`."""


def fit(
    model: Model,
    data: SteppedData,
    settings: Mapping[str, Any],
    *,
    last_path: Path | None = None,
    ckpt_path: Path | None = None,
    logger: Logger | None = None,
    log_prefix: str = "",
    callbacks: Sequence[Callback] = (),
) -> History:
    """Train `model`, and leave it in evaluation mode with the weights that `model.keep` selects.

    Args:
        settings: Arguments for Lightning's `Trainer`. `precision` may also be `auto`, the default, and
            `accelerator` is any name that `choose_device` accepts.
        last_path: The checkpoint that is written after each epoch, and resumed from if it exists.
        ckpt_path: The checkpoint to resume from while there is none at `last_path`.
        log_prefix: Of each epoch's line in the text log.

    Returns:
        One row of metrics for each epoch, those before a resume included.
    """
    settings = _resolve_hardware({**TRAINER_DEFAULTS, **settings}, model)
    history, monitor = EpochHistory(log_prefix), f"val/{model.monitor}"
    callbacks = [
        *callbacks,
        *settings.pop("callbacks", []),
        StopOnDivergence(monitor),
        ValidateAtMaxSteps(),
        ExactResume(data.seed),
        history,
        *([KeepBestWeights(monitor, model.monitor_mode)] if model.keep == "best" else []),
        *([SaveLast(last_path)] if last_path else []),
    ]
    if settings.get("enable_progress_bar", True) and not any(isinstance(c, ProgressBar) for c in callbacks):
        callbacks.append(TQDMProgressBar(refresh_rate=10))
    settings["enable_checkpointing"] = any(isinstance(callback, ModelCheckpoint) for callback in callbacks)
    environment = TorchElasticEnvironment() if ranks.get_world_size() > 1 else LightningEnvironment()
    plugins = [*settings.pop("plugins", []), _AtomicCheckpointIO(last_path), environment]
    resume_path = ranks.run_on_rank_zero(lambda: last_path if last_path and last_path.exists() else ckpt_path)
    with _quiet_lightning():
        try:
            trainer = Trainer(**settings, logger=logger or False, callbacks=callbacks, plugins=plugins)
        except (TypeError, ValueError, MisconfigurationException) as error:
            raise DenoiseError(f"Lightning does not accept the `trainer` settings: {error}") from error
        trainer.fit(model, datamodule=data, ckpt_path=resume_path)
    model.eval()
    return history.rows


def _resolve_hardware(settings: dict[str, Any], model: Model) -> dict[str, Any]:
    """Return `settings` with the accelerator, the GPU's index and the precision made explicit."""
    device = choose_accelerator(settings["accelerator"])
    settings["accelerator"] = device.type
    if device.type == "cuda" and ranks.get_world_size() == 1 and settings["devices"] == 1:
        settings["devices"] = [device.index]
    if settings["precision"] == "auto":
        settings["precision"] = (
            "bf16-mixed" if is_bfloat16_faster(device, model.fast_in_bfloat16) else "32-true"
        )
    return settings


class _AtomicCheckpointIO(TorchCheckpointIO):
    def __init__(self, last_path: Path | None) -> None:
        self.last_path = last_path

    def save_checkpoint(self, contents: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        write_checkpoint(contents, Path(path))

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        contents = read_checkpoint(Path(path))
        if Path(path) != self.last_path:  # another run's best scores may be of other validation data
            states = contents.get("callbacks", {}).items()
            contents["callbacks"] = {key: state for key, state in states if not key.startswith(SCORE_KEEPERS)}
        return contents


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Silence Lightning's tips, and do not let it turn Ctrl-C into an exit of the caller's program."""
    with use_log_level(logging.WARNING, "lightning.pytorch", "lightning.fabric"), warnings.catch_warnings():
        for message in IGNORED_WARNINGS:
            warnings.filterwarnings("ignore", f".*{message}")
        try:
            yield
        except SystemExit as system_exit:
            if isinstance(system_exit.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise
