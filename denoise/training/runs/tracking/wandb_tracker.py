"""`logger=wandb`."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import WandbLogger
from PIL import Image

from denoise.errors import DenoiseError
from denoise.evaluation.base import Assessment
from denoise.training.runs.tracking.base import ImageTracker, Tracker, use_default_environment

STEP_KEY = "trainer/global_step"
"""The key under which Lightning logs the training step. W&B's own step only counts calls of `log`."""


class WandbTracker(ImageTracker):
    def __init__(self, run: Any) -> None:
        super().__init__(WandbLogger(experiment=run), logs_results=False)
        self.run = run
        run.define_metric(STEP_KEY)
        run.define_metric("*", step_metric=STEP_KEY)

    def log_image(self, name: str, image: Image.Image, step: int) -> None:
        import wandb

        self.run.log({name: wandb.Image(image), STEP_KEY: step})

    def publish_results(self, assessment: Assessment, model_path: Path) -> None:
        import wandb

        super().publish_results(assessment, model_path)
        metrics = assessment.metrics
        table = wandb.Table(columns=["metric", "value"], data=[list(row) for row in metrics.items()])
        self.run.log(metrics | {"results": table, STEP_KEY: metrics["train/steps"]})
        self.run.log_model(model_path, name=f"model-{self.run.id}")


@contextmanager
def open_wandb(
    settings: dict[str, Any], config: Mapping[str, Any], directory: Path, run_id: str
) -> Iterator[Tracker]:
    """Start or resume the W&B run. `settings` override the user's variables, which override our defaults."""
    import wandb

    staging = str(directory / "wandb")
    defaults = {
        "id": os.environ.get("WANDB_RUN_ID") or run_id,
        "dir": os.environ.get("WANDB_DIR") or directory,
    }
    with use_default_environment(
        WANDB_CACHE_DIR=staging, WANDB_DATA_DIR=staging, WANDB_ERROR_REPORTING="false", WANDB_QUIET="true"
    ):
        try:
            run, exit_code = _start_run(settings, defaults | {"config": dict(config)}), 1
            try:
                yield WandbTracker(run)
                exit_code = 0
            finally:
                run.finish(exit_code)
        finally:
            wandb.teardown()


def _start_run(settings: dict[str, Any], defaults: dict[str, Any]) -> Any:
    """wandb finds what the config leaves open in its own variables, settings files and netrc."""
    import wandb

    explicit = {key: value for key, value in settings.items() if value not in (None, [])}
    try:
        own = wandb.setup(wandb.Settings(mode=explicit["mode"]) if "mode" in explicit else None).settings
        if own.mode == "online" and not wandb.login(prompt=False, verify=False):
            if "mode" in explicit:
                raise DenoiseError("W&B has no API key. Run `wandb login`, or pass `logger.mode=offline`.")
            explicit["mode"] = "offline"
        # Offline, `resume` is recorded, and makes `wandb sync` append this job to the run's earlier ones.
        return wandb.init(**defaults | {"project": own.project or "denoise", "resume": "allow"} | explicit)
    except (wandb.Error, TypeError, ValueError) as error:
        raise DenoiseError(f"W&B cannot start: {error}") from error
