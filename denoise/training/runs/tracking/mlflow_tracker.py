"""`logger=mlflow`."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import MLFlowLogger
from PIL import Image

from denoise.errors import DenoiseError
from denoise.evaluation.base import Assessment
from denoise.runtime.cache import get_cache_entry
from denoise.runtime.extras import import_extra
from denoise.runtime.locks import lock_directory
from denoise.runtime.log_levels import use_log_level
from denoise.training.runs.tracking.base import ImageTracker, Tracker, use_default_environment

RUN_ID_TAG = "denoise_run_id"


class MlflowTracker(ImageTracker):
    logger: MLFlowLogger

    def log_image(self, name: str, image: Image.Image, step: int) -> None:
        self.logger.experiment.log_image(self.logger.run_id, image, f"{name}/step-{step}.png")

    def publish_results(self, assessment: Assessment, model_path: Path) -> None:
        super().publish_results(assessment, model_path)
        self.logger.experiment.log_artifact(self.logger.run_id, str(model_path))


@contextmanager
def open_mlflow(
    settings: dict[str, Any], config: Mapping[str, Any], directory: Path, run_id: str
) -> Iterator[Tracker]:
    """Start the MLflow run, or resume the one that is tagged with `run_id`."""
    with use_default_environment(MLFLOW_DISABLE_TELEMETRY="true"):
        mlflow = import_extra("mlflow", "mlflow", "`logger=mlflow`")
        try:
            # The jobs of a parallel sweep would race to create the database and the experiment.
            with (
                lock_directory(get_cache_entry("mlflow", settings)),
                use_log_level(logging.ERROR, "mlflow", "alembic"),
            ):
                logger = _start_run(mlflow, settings, config, run_id)
        except (mlflow.MlflowException, TypeError) as error:
            raise DenoiseError(f"MLflow cannot start: {error}") from error
        logger.experiment.log_artifact(logger.run_id, str(directory / "config.yaml"))
        status = "failed"
        try:
            yield MlflowTracker(logger)
            status = "success"
        finally:
            logger.finalize(status)


def _start_run(mlflow: Any, settings: dict[str, Any], config: Mapping[str, Any], run_id: str) -> MLFlowLogger:
    client, name = mlflow.MlflowClient(settings["tracking_uri"]), settings["experiment_name"]
    experiment = client.get_experiment_by_name(name)
    experiment_id = (
        experiment.experiment_id
        if experiment
        else client.create_experiment(name, settings.get("artifact_location"))
    )
    if earlier := client.search_runs([experiment_id], f"tags.{RUN_ID_TAG} = '{run_id}'"):
        client.update_run(earlier[0].info.run_id, "RUNNING")
        return MLFlowLogger(**settings, run_id=earlier[0].info.run_id)
    settings = settings | {"tags": {**(settings.get("tags") or {}), RUN_ID_TAG: run_id}}
    logger = MLFlowLogger(**settings)
    logger.log_hyperparams(dict(config))  # only once: MLflow refuses to change a parameter
    return logger
