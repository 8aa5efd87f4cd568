"""`python -m denoise.train experiment=NAME`: from Hydra's command line to a plain config, and a job."""

import argparse
import os
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from denoise.errors import DenoiseError
from denoise.mergers import shipped
from denoise.runtime.startup import keep_freed_memory, preload_module
from denoise.training.runs.directory import RunDirectory
from denoise.training.runs.overrides import (
    allow_stored_keys,
    defer_to_jobs,
    find_overridden_keys,
    quote_invalid_values,
)
from denoise.training.runs.settings import CONFIGS, SCALES, validate_config
from denoise.training.runs.stored_config import list_differences, select_config

GROUPS = ("data", "model", "optimizer", "scheduler", "callbacks", "trainer", "logger", "cluster")
USER_ERRORS = (DenoiseError, OSError, HydraException, OmegaConfBaseException)
"""The exceptions that an invalid command raises."""
HELP = """\
Usage: python -m denoise.train experiment=NAME [KEY=VALUE ...]

Train a model, and write it with its metrics and a report into a run directory.

Experiments:
{experiments}

Common settings:
  scale=smoke|laptop|paper      Seconds, minutes on two cores (the default), or a GPU's work.
  run_dir=DIR                   The run directory. Repeat a command with the same one to resume it.
  data.root=PATH                Train on your own files.
  trainer.max_epochs=N          How long to train. Raise it to extend a finished run.
  trainer.accelerator=cpu       Do not use the GPU.
  optimizer=adamw|sgd           Or any class, as optimizer._target_=torch.optim.Adam.
  scheduler=cosine|plateau|none The learning-rate schedule.
  callbacks=early_stopping      Stop when the validation metric no longer improves.
  logger=NAME                   csv, tensorboard, wandb or mlflow.
  ckpt_path=FILE                Resume from a last.ckpt, or start from the weights of a model.ckpt.

Options:
  -m                            Sweep over lists of values, such as seed=0,1,2.
  --config-dir DIR              Add your own configs.
  --cfg job --resolve           Print every setting of an experiment, and stop.
  --hydra-help                  Hydra's other options."""


def resolve_config(cfg: DictConfig) -> dict[str, Any]:
    """`cfg` as plain values, checked."""
    _register_resolvers()  # a launcher's worker may not have imported this module
    if cfg.scale not in SCALES:
        raise DenoiseError(f"`scale` is {cfg.scale!r}; it must be one of {', '.join(SCALES)}.")
    plain = cast(dict[str, Any], OmegaConf.to_container(cfg, resolve=True, throw_on_missing=True))
    validate_config(plain)
    return plain


def compose(overrides: Sequence[str], config_dir: Path | None = None) -> dict[str, Any]:
    """The plain config that these command-line overrides give, for scripts and notebooks."""
    overrides = quote_invalid_values(overrides)
    names = [each.replace("experiment", "name", 1) for each in overrides if each.startswith("experiment=")]
    search = [] if config_dir is None else [f"hydra.searchpath=['file://{config_dir.resolve()}']"]
    with hydra.initialize_config_module("denoise.conf"):
        cfg = hydra.compose("train", [*names, *search, *overrides])
    _reject_unused_keys(cfg)
    return resolve_config(cfg)


def train(cfg: DictConfig, directory: Path, overrides: Sequence[str] | None = None) -> float:
    """Run one composed experiment in `directory`, and return its validation metric.

    Given the `overrides` that made `cfg`, a run that began under other defaults continues with its own.
    """
    from denoise.training.runs.launch import launch_job

    config = requested = resolve_config(cfg)
    if (
        config["ckpt_path"]
        and Path(str(config["ckpt_path"])).resolve() == (directory / "last.ckpt").resolve()
    ):
        config["ckpt_path"] = None  # a run resumes from that file anyway
    if overrides is not None:
        config = select_config(
            requested, set(find_overridden_keys(overrides, requested)), RunDirectory(directory)
        )
        if kept := list_differences(config, requested):
            print(f"{directory} began under other defaults, and keeps its own: {' '.join(kept)}", flush=True)
    directory.mkdir(parents=True, exist_ok=True)
    return launch_job(config, directory)


@hydra.main(config_path="pkg://denoise.conf", config_name="train")
def main(cfg: DictConfig) -> float:
    job = HydraConfig.get()
    _reject_unused_keys(cfg, job)
    resolve_config(cfg)  # an invalid command does not wait for torch
    preload_module("denoise.training.runs.launch")
    keep_freed_memory()
    return train(cfg, Path(job.runtime.output_dir), job.overrides.task)


def _reject_unused_keys(cfg: DictConfig, *others: object) -> None:
    """Hydra lets `+lr=0.1` through. A top-level key must be ours, a stage, or interpolated somewhere."""
    known = {*OmegaConf.load(CONFIGS / "train.yaml"), *GROUPS, "notes"}
    text = "".join(map(OmegaConf.to_yaml, (cfg, *others)))
    for key, value in cast(dict[str, Any], OmegaConf.to_container(cfg)).items():
        is_stage = isinstance(value, dict) and (key in cfg.stages or "model" in value)
        if key not in known and not is_stage and not re.search(rf"\$\{{[^}}]*\b{re.escape(key)}\b", text):
            meant = [f"`{group}.{key}`" for group in GROUPS if key in (cfg.get(group) or {})]
            advice = f"Did you mean {' or '.join(meant)}?" if meant else "`--cfg job` lists the settings."
            raise DenoiseError(f"Nothing reads `{key}`. {advice} Labels of your own go under `+notes`.")


def format_help(arguments: Sequence[str]) -> str | None:
    """The answer to `--help`, unless an experiment is named: Hydra then shows that one's settings."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("-cd", "--config-dir", type=Path, default=CONFIGS)
    options, overrides = parser.parse_known_args(arguments)
    if not options.help or any(each.startswith("experiment=") for each in overrides):
        return None
    roots = options.config_dir, CONFIGS
    paths = {path.stem: path for root in roots for path in root.glob("experiment/*.yaml")}
    lines = [f"  {name:18} {_read_first_comment(path)}".rstrip() for name, path in sorted(paths.items())]
    return HELP.format(experiments="\n".join(lines))


def _read_first_comment(path: Path) -> str:
    found = re.search(r"^# (?!@package)(.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return found[1] if found else ""


def format_error(error: Exception) -> str:
    """Return the message of one of the `USER_ERRORS`, without Hydra's search path."""
    return str(error).partition("Config search path:")[0].strip()


def _register_resolvers() -> None:
    def scaled(smoke: Any, laptop: Any, paper: Any, *, _root_: DictConfig) -> Any:
        return dict(zip(SCALES, (smoke, laptop, paper), strict=True))[_root_.scale]

    OmegaConf.register_new_resolver("scaled", scaled, replace=True)
    OmegaConf.register_new_resolver(
        "shipped", lambda name: str(shipped.WEIGHTS_DIRECTORY / name), replace=True
    )


_register_resolvers()

if __name__ == "__main__":
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise, so that user errors get a short message
    try:
        if answer := format_help(sys.argv[1:]):
            print(answer)
        else:
            sys.argv[1:] = allow_stored_keys(defer_to_jobs(quote_invalid_values(sys.argv[1:])))
            main()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except USER_ERRORS as error:
        sys.exit(f"Error: {format_error(error)}")
