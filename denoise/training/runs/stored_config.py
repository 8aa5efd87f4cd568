"""Resuming a run with its stored config when the defaults have changed, as they do in a new release."""

from collections.abc import Collection, Mapping
from typing import Any

from denoise.training.runs.directory import RunDirectory
from denoise.training.runs.settings import BUDGET_KEYS, HARDWARE_KEYS, flatten_settings, hash_default_configs

JOB_KEYS = (
    "run_dir",
    "logger",
    "cluster",
    "cuda_graphs",
    "data.workers",
    *(f"trainer.{key}" for key in HARDWARE_KEYS),
)
"""These say where and how a job runs, so they never come from the stored config."""
PATH_KEYS = ("plugins", "data.root", "checkpoint", "ckpt_path")
"""Files may move. The run's identity holds a hash of their content."""


def select_config(
    requested: dict[str, Any], overridden: Collection[str], directory: RunDirectory
) -> dict[str, Any]:
    """Return the config to run: the stored one under the user's overrides, if the defaults have changed.

    While they have not, any difference comes from the user, and `RunDirectory.open` refuses it.

    Args:
        requested: What the command gives with the current defaults.
        overridden: The dotted keys that the command sets or deletes.
    """
    if not (directory / "run.json").exists() or directory.read_record()["defaults"] == hash_default_configs():
        return requested
    stored = directory.read_config()
    if (stored["name"], stored["scale"]) != (requested["name"], requested["scale"]):
        return requested
    before, now = flatten_settings(stored), flatten_settings(requested)
    mutable = (*JOB_KEYS, *PATH_KEYS, *(f"trainer.{key}" for key in BUDGET_KEYS))
    is_another_run = any(before.get(key) != now.get(key) for key in overridden if not _matches(key, mutable))
    if is_another_run and not directory.has_trained:
        return requested
    return _merge_configs(stored, requested, overridden)


def list_differences(config: Mapping[str, Any], requested: Mapping[str, Any]) -> list[str]:
    """Return the overrides that turn `requested` into `config`."""
    now = flatten_settings(requested)
    return [f"{key}={value}" for key, value in flatten_settings(config).items() if value != now.get(key)]


def _merge_configs(
    stored: Mapping[str, Any], requested: Mapping[str, Any], overridden: Collection[str], prefix: str = ""
) -> dict[str, Any]:
    merged = {}
    for name in {**stored, **requested}:
        key, before, now = f"{prefix}{name}", stored.get(name), requested.get(name)
        is_job_key = _matches(key, JOB_KEYS)
        if isinstance(before, Mapping) and isinstance(now, Mapping) and not is_job_key:
            merged[name] = _merge_configs(before, now, overridden, f"{key}.")
            continue
        is_overridden = any(f"{each}.".startswith(f"{key}.") for each in overridden)
        has_moved = _matches(key, PATH_KEYS) and before and now
        source = requested if is_overridden or is_job_key or has_moved else stored
        if name in source:
            merged[name] = source[name]
    return merged


def _matches(key: str, names: Collection[str]) -> bool:
    """Return whether `key` is one of `names`, lies below one, or is the same key of an earlier stage."""
    return any(f".{name}." in f".{key}." for name in names)
