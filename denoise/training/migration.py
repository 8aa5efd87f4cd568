"""Migrations of the checkpoints and run directories that earlier releases wrote."""

import copy
from collections.abc import Mapping
from typing import Any

FORMAT_VERSION = 3
"""Shared by checkpoints and run directories. Releases 0.1 and 0.2 wrote versions 1 and 2."""
MOVED_MODULES = {
    "denoise.data.detection": "denoise.mergers.data.detection",
    "denoise.data.glitchy": "denoise.mergers.data.glitch_augmented",
    "denoise.data.image_pairs": "denoise.mergers.data.image_pairs",
    "denoise.data.series": "denoise.series.data.pairs",
    "denoise.data.whitened": "denoise.mergers.data.whitened",
    "denoise.evaluation.coherent": "denoise.mergers.evaluation.coherent",
    "denoise.evaluation.detection": "denoise.mergers.evaluation.detection",
    "denoise.evaluation.image_filter": "denoise.mergers.evaluation.image_filter",
    "denoise.evaluation.series": "denoise.series.evaluation",
    "denoise.mergers.data.glitchy": "denoise.mergers.data.glitch_augmented",
}
RENAMED_CLASSES = {"GlitchyWindows": "GlitchAugmentedDataModule"}
VERSION_2_OPTIMIZATION: dict[str, Any] = {
    "optimizer": {"_target_": "torch.optim.AdamW", "lr": None, "weight_decay": None},
    "scheduler": {"_target_": "denoise.training.optimization.create_warmup_cosine"},
    "callbacks": {},
}
"""The settings that describe how every stage was trained before these config groups existed."""


def get_class_name(target: str) -> str:
    """Return the last part of a `_target_`. A run's identity holds only that, so modules are free to move."""
    return target.replace(":", ".").rpartition(".")[2]


def migrate_checkpoint(contents: dict[str, Any]) -> dict[str, Any]:
    """Return the contents of a checkpoint in the current format."""
    if contents["version"] == FORMAT_VERSION:
        return contents
    migrated = {RENAMED_CLASSES.get(key, key): value for key, value in contents.items()}
    migrated["version"] = FORMAT_VERSION
    migrated["hyper_parameters"] = {key: value for key, value in contents["model"].items() if key != "kind"}
    if state := contents.get("callbacks", {}).get("_Epochs"):
        migrated["optimizer_name"] = "AdamW"
        migrated["callbacks"] = {
            "EpochHistory": {"rows": state["history"]},
            "KeepBestWeights": {"selection_key": state["best_merit"], "weights": state["best_weights"]},
        }
    return migrated


def migrate_record(record: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a `run.json` in the current format."""
    if record["version"] == FORMAT_VERSION:
        return record
    record = {"defaults": None} | copy.deepcopy(record) | {"version": FORMAT_VERSION}
    for stage in record["identity"], *record["identity"]["stages"].values():
        if "data" in stage:  # a stage that was given as a checkpoint has none
            name = get_class_name(stage["data"]["_target_"])
            stage["data"]["_target_"] = RENAMED_CLASSES.get(name, name)
            stage |= remove_module_paths(VERSION_2_OPTIMIZATION)
    return record


def migrate_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the content of a run's `config.yaml` with current module paths and config groups."""
    migrated = _update_module_paths(config)
    if "optimizer" not in config:
        for stage in migrated, *(migrated[name] for name in config["stages"]):
            stage |= copy.deepcopy(VERSION_2_OPTIMIZATION)
        migrated["ckpt_path"] = None
    return migrated


def remove_module_paths(settings: Any) -> Any:
    """Return nested `settings` with each `_target_` reduced to its class name."""
    if not isinstance(settings, Mapping):
        return settings
    return {
        key: get_class_name(value) if key == "_target_" and value else remove_module_paths(value)
        for key, value in settings.items()
    }


def _update_module_paths(config: Mapping[str, Any]) -> dict[str, Any]:
    def update(key: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            return _update_module_paths(value)
        if key == "evaluation" and isinstance(value, str):
            return MOVED_MODULES.get(value, value)
        if key == "_target_" and isinstance(value, str):
            name = get_class_name(value)
            if module := MOVED_MODULES.get(value.removesuffix(name)[:-1]):
                return f"{module}.{RENAMED_CLASSES.get(name, name)}"
        return value

    return {key: update(key, value) for key, value in config.items()}
