"""Where a job's curves, figures and results go."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import CSVLogger, Logger

from denoise.errors import DenoiseError
from denoise.training import ranks
from denoise.training.runs.components import instantiate_setting
from denoise.training.runs.tracking.base import Tracker
from denoise.training.runs.tracking.mlflow_tracker import open_mlflow
from denoise.training.runs.tracking.tensorboard_tracker import open_tensorboard
from denoise.training.runs.tracking.wandb_tracker import open_wandb

__all__ = ["Tracker", "open_tracker"]


@contextmanager
def open_tracker(config: Mapping[str, Any], directory: Path, run_id: str) -> Iterator[Tracker]:
    """Yield the tracker that `config["logger"]` describes. Only rank zero logs.

    A `_target_` names any Lightning logger. A `kind` names a built-in one, which keeps its files in the run
    `directory` and continues the same curves, identified by `run_id`, when the run resumes.
    """
    settings = dict(config["logger"])
    kind = settings.pop("kind", None)
    if "_target_" not in settings:
        if kind not in ("csv", "tensorboard", "wandb", "mlflow"):
            raise DenoiseError(
                f"There is no logger {kind!r}. Pass `logger=csv`, `tensorboard`, `wandb` or `mlflow`, "
                "or give a `_target_`."
            )
        if settings and kind in ("csv", "tensorboard"):
            raise DenoiseError(f"Nothing reads `logger.{next(iter(settings))}`: {kind} has no settings.")
    if not ranks.is_rank_zero():
        yield Tracker(None)
    elif "_target_" in settings:
        logger: Logger = instantiate_setting(settings, "logger")
        logger.log_hyperparams(dict(config))
        yield Tracker(logger)
        logger.finalize("success")
    elif kind == "csv":
        yield Tracker(CSVLogger(directory, name="logs"), logs_results=False)
    elif kind == "tensorboard":
        with open_tensorboard(directory) as tracker:
            yield tracker
    else:
        with (open_wandb if kind == "wandb" else open_mlflow)(settings, config, directory, run_id) as tracker:
            yield tracker
