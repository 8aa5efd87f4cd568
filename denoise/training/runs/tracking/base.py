"""A Lightning logger, with what Lightning has no common interface for: figures and final results."""

import io
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.loggers import Logger
from matplotlib.figure import Figure
from PIL import Image

from denoise.evaluation.base import Assessment
from denoise.training.reports.page import render_png


class Tracker:
    """Sends the curves and, if `logs_results`, the final metrics to `logger`."""

    def __init__(self, logger: Logger | None, logs_results: bool = True) -> None:
        self.logger, self.logs_results = logger, logs_results

    def get_logger(self, prefix: str) -> Logger | None:
        """Return the logger for a stage whose keys begin with `prefix`."""
        return _PrefixedLogger(self.logger, prefix) if self.logger and prefix else self.logger

    def create_preview_callbacks(self, prefix: str, draw: Callable[[], Figure | None]) -> list[Callback]:
        """Return the callbacks that log `draw()` after each validation."""
        return []

    def publish_results(self, assessment: Assessment, model_path: Path) -> None:
        """Log the final metrics, apart from the curves: the kept weights need not be the last step's."""
        if self.logger and self.logs_results:
            results = {f"results/{name}": value for name, value in assessment.metrics.items()}
            self.logger.log_metrics(results, int(assessment.metrics["train/steps"]))


class ImageTracker(Tracker):
    """Also sends the previews and the report's figures."""

    def log_image(self, name: str, image: Image.Image, step: int) -> None:
        raise NotImplementedError

    def create_preview_callbacks(self, prefix: str, draw: Callable[[], Figure | None]) -> list[Callback]:
        @torch.no_grad()
        def log_preview(trainer: Trainer, _: LightningModule) -> None:
            if figure := draw():
                self.log_image(f"{prefix}preview", _render_image(figure), trainer.global_step)

        return [LambdaCallback(on_validation_epoch_end=log_preview)]

    def publish_results(self, assessment: Assessment, model_path: Path) -> None:
        super().publish_results(assessment, model_path)
        step = int(assessment.metrics["train/steps"])
        for section in assessment.sections:
            if section.figure:
                self.log_image(f"report/{section.title}", _render_image(section.figure), step)


@contextmanager
def use_default_environment(**defaults: str) -> Iterator[None]:
    """Set those environment variables that the user has not set, and remove them afterwards."""
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


class _PrefixedLogger(Logger):
    """Lets an earlier stage write to the job's logger under its own keys, without finalizing it."""

    def __init__(self, logger: Logger, prefix: str) -> None:
        super().__init__()
        self.logger, self.prefix = logger, prefix

    @property
    def name(self) -> str | None:
        return self.logger.name

    @property
    def version(self) -> int | str | None:
        return self.logger.version

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.logger.log_metrics({self.prefix + name: value for name, value in metrics.items()}, step)

    def log_hyperparams(self, params: Any, *_: Any, **__: Any) -> None:
        """Do nothing: the job's config includes this stage's."""

    def save(self) -> None:
        self.logger.save()


def _render_image(figure: Figure) -> Image.Image:
    return Image.open(io.BytesIO(render_png(figure))).convert("RGB")
