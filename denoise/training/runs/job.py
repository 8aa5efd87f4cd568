"""One job, from a resolved config to a finished run directory."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from denoise import checkpoint
from denoise.registry import load_plugins
from denoise.runtime.cache import build_once
from denoise.runtime.devices import use_full_precision
from denoise.runtime.locks import lock_directory
from denoise.training import ranks
from denoise.training.fit import History
from denoise.training.reports.page import write_page
from denoise.training.reports.sections import create_metrics_section, create_training_section, format_metric
from denoise.training.runs.directory import RunDirectory
from denoise.training.runs.prerequisite import Prerequisite
from denoise.training.runs.stage import Stage
from denoise.training.runs.tracking import Tracker, open_tracker

log = logging.getLogger(__name__)


def run_job(config: Mapping[str, Any], path: Path) -> float:
    """Run, resume or extend the experiment in `path`, and return its validation metric."""
    load_plugins(config["plugins"])
    directory = RunDirectory(path)
    final = Stage(config)
    prerequisites = [Prerequisite(config, name) for name in config["stages"]]
    # Invalid files and missing weights fail here, before any long work.
    record = {
        "identity": final.identity | {"stages": {stage.name: stage.identity for stage in prerequisites}},
        "budget": final.budget,
        "cache_key": final.cached_model_path.parent.name,
        "data": final.data.describe(),
        "monitor": f"val/{final.model.monitor}",
        "higher_is_better": final.model.higher_is_better,
    }
    final.validate_settings()
    with ExitStack() as resources:
        ranks.run_on_rank_zero(lambda: resources.enter_context(lock_directory(directory.path)))
        ranks.run_on_rank_zero(lambda: directory.open(config, record))
        if ranks.run_on_rank_zero(lambda: directory.is_finished):
            log.info("This run was already finished. Raise `trainer.max_epochs` to train it further.")
        else:
            run_id = ranks.run_on_rank_zero(lambda: directory.read_record()["id"])
            tracker = resources.enter_context(open_tracker(config, directory.path, run_id))
            for stage in prerequisites:
                final.model.attach(stage.name, stage.obtain_model(directory / f"{stage.name}.ckpt", tracker))
            log.info("Training %s in %s", config["name"], directory.path)
            history = final.train(directory / "last.ckpt", directory / "scratch", tracker)
            ranks.run_on_rank_zero(lambda: _write_results(final, history, directory, tracker))
        return ranks.run_on_rank_zero(lambda: _log_summary(directory))


def _write_results(final: Stage, history: History, directory: RunDirectory, tracker: Tracker) -> None:
    config, model = final.config, final.model
    checkpoint.save(model, directory / "model.ckpt")
    with use_full_precision():
        assessment = final.evaluation.assess(model.to(final.device), final.data)
    assessment.metrics["train/steps"] = history[-1]["step"] if history else 0
    sections = [
        create_metrics_section(assessment.metrics),
        *assessment.sections,
        create_training_section(history, model.monitor),
    ]
    title = f"{config['name']} at {config['scale']} scale, seed {config['seed']}"
    write_page(directory / "report.html", title, final.data.describe(), sections)
    tracker.publish_results(assessment, directory / "model.ckpt")
    # A run whose budget or code changed midway is not what its settings would give.
    if config["offer_as_stage"] and not directory.read_record()["changed_on_the_way"]:
        build_once(final.cached_model_path, lambda path: checkpoint.save(model, path))
    directory.mark_finished(assessment.metrics)


def _log_summary(directory: RunDirectory) -> float:
    metrics, record = directory.read_metrics(), directory.read_record()
    lines = [record["data"]]
    lines += [
        f"  {name:36} {format_metric(value)}" for name, value in metrics.items() if name.startswith("test/")
    ]
    lines += [f"  {name:36} {directory / name}" for name in ("model.ckpt", "metrics.json", "report.html")]
    log.info("\n".join(lines))
    return metrics[record["monitor"]]
