"""One stage of an experiment: its data, its model, and what its result depends on."""

import hashlib
import math
import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from lightning import Callback

from denoise.data.base import SteppedData
from denoise.errors import DenoiseError
from denoise.registry import build, get_class, is_registered
from denoise.runtime.arguments import construct_checked
from denoise.runtime.cache import get_cache_entry
from denoise.runtime.devices import choose_accelerator, seed_generators
from denoise.runtime.source_hash import hash_source
from denoise.training.callbacks import CudaGraphs
from denoise.training.checkpoint_file import read_checkpoint
from denoise.training.fit import History, fit
from denoise.training.migration import remove_module_paths
from denoise.training.model import Model
from denoise.training.runs.components import configure_optimization, create_callbacks, instantiate_setting
from denoise.training.runs.settings import BUDGET_KEYS, HARDWARE_KEYS
from denoise.training.runs.tracking import Tracker

DATA_LOCATION_KEYS = ("workers", "root")
"""These are not part of a run's identity: files count by their content."""


@dataclass
class Stage:
    """The objects that a resolved config describes."""

    config: Mapping[str, Any]
    name: str = ""
    """Empty for the experiment's last stage."""

    @cached_property
    def data(self) -> SteppedData:
        settings = dict(self.config["data"])
        if "seed" in settings:
            raise DenoiseError("Nothing reads `data.seed`. The data follows the run's `seed`.")
        cls = _import_object(settings.pop("_target_"), "data._target_")
        return construct_checked(
            cls, settings | {"seed": self.config["seed"]}, f"The data class {cls.__name__}"
        )

    @cached_property
    def model(self) -> Model:
        _ = self.data.preprocessing  # built first, so that it cannot advance the seeded generator
        seed_generators(self.config["seed"])
        model = build(self.config["model"])
        model.initialize_weights()
        model.adopt_data(self.data)
        configure_optimization(model, self.config["optimizer"], self.config["scheduler"])
        return model

    @cached_property
    def callbacks(self) -> list[Callback]:
        return create_callbacks(self.config["callbacks"], self.model)

    @property
    def evaluation(self) -> ModuleType:
        return _import_object(self.config["evaluation"], "evaluation")

    @property
    def device(self) -> torch.device:
        return choose_accelerator(self.config["trainer"]["accelerator"])

    @property
    def budget(self) -> dict[str, int]:
        return {key: self.config["trainer"][key] for key in BUDGET_KEYS}

    @cached_property
    def ckpt_path(self) -> Path | None:
        return Path(str(self.config["ckpt_path"])).expanduser() if self.config["ckpt_path"] else None

    @cached_property
    def identity(self) -> dict[str, Any]:
        """The settings and data that must not change while the stage is in progress."""
        data = _omit_keys(self.config["data"], DATA_LOCATION_KEYS) | {"files": self.data.fingerprint()}
        groups = {key: self.config[key] for key in ("optimizer", "scheduler", "callbacks")}
        return {
            "seed": self.config["seed"],
            "model": self.config["model"],
            "trainer": _omit_keys(self.config["trainer"], BUDGET_KEYS + HARDWARE_KEYS),
            **remove_module_paths({"data": data, **groups}),
            **({"ckpt_path": hash_checkpoint(self.ckpt_path)} if self.ckpt_path else {}),
        }

    @cached_property
    def cached_model_path(self) -> Path:
        """Where the cache keeps this stage's result, which also depends on the code that trains it."""
        specs = _find_specs([self.config["model"], self.data.hparams])
        classes = [
            *type(self.data).__mro__,
            *(base for spec in specs for base in get_class(spec["kind"]).__mro__),
        ]
        plugins = [Path(plugin).expanduser().read_text("utf-8") for plugin in self.config["plugins"]]
        code = hash_source(fit.__module__, *(cls.__module__ for cls in classes))
        precision = self.config["trainer"]["precision"]
        return (
            get_cache_entry("stages", [self.identity, self.budget, precision, code, plugins]) / "model.ckpt"
        )

    def validate_settings(self) -> None:
        """Raise now for a setting that would otherwise fail only after earlier stages, or after training."""
        if not hasattr(self.evaluation, "assess"):
            raise DenoiseError(
                f"`evaluation` is {self.config['evaluation']}, which has no function `assess`."
            )
        _ = self.callbacks

    def cache_features(self, scratch_directory: Path) -> None:
        batches = [self.budget["max_epochs"] * self.data.steps_per_epoch, self.budget["max_steps"]]
        step_count = min((count for count in batches if count >= 0), default=math.inf)
        self.model.to(self.device).eval().cache_features(self.data, scratch_directory, step_count)

    def train(self, last_path: Path, scratch_directory: Path, tracker: Tracker) -> History:
        resume_path = None if last_path.exists() else self._load_ckpt_path()
        self.cache_features(scratch_directory)
        prefix = self.name and f"{self.name}/"
        previews = tracker.create_preview_callbacks(
            prefix, lambda: self.evaluation.preview(self.model, self.data)
        )
        graphs = [CudaGraphs()] if self.config["cuda_graphs"] else []
        return fit(
            self.model,
            self.data,
            {"default_root_dir": last_path.parent} | instantiate_setting(self.config["trainer"], "trainer"),
            last_path=last_path,
            ckpt_path=resume_path,
            logger=tracker.get_logger(prefix),
            log_prefix=prefix,
            callbacks=[*self.callbacks, *previews, *graphs],
        )

    def _load_ckpt_path(self) -> Path | None:
        """Load the weights at `ckpt_path`, and return that path if it also has a training state to resume."""
        if self.ckpt_path is None:
            return None
        contents = read_checkpoint(self.ckpt_path)
        try:
            self.model.load_state_dict(self.model.replace_preprocessing_state(contents["state_dict"]))
        except RuntimeError as error:
            raise DenoiseError(
                f"The weights in `ckpt_path` do not fit this run's model. They are for {contents['model']}."
            ) from error
        self.model.provenance["ckpt_path"] = contents["provenance"]
        if "optimizer_states" not in contents:
            return None
        optimizer_name = self.identity["optimizer"]["_target_"]
        if contents["optimizer_name"] != optimizer_name:
            raise DenoiseError(
                f"`ckpt_path` holds the state of {contents['optimizer_name']}, and `optimizer` is "
                f"{optimizer_name}. Use the same optimizer, or give a model.ckpt to start from its weights."
            )
        return self.ckpt_path


def hash_checkpoint(path: Path) -> str:
    """Return the SHA-256 of a checkpoint file, after verifying that it is one."""
    read_checkpoint(path)
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _import_object(name: str, key: str) -> Any:
    try:
        return pkgutil.resolve_name(str(name))
    except (ImportError, AttributeError, ValueError) as error:
        raise DenoiseError(
            f"`{key}` is {name}, which cannot be imported: {error}. If it is your own, name its file in "
            "`plugins=[FILE.py]`."
        ) from error


def _omit_keys(settings: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in keys}


def _find_specs(values: Any) -> Iterator[Mapping[str, Any]]:
    """Yield each spec of a registered module among nested `values`."""
    for value in values:
        if isinstance(value, Mapping):
            if is_registered(value.get("kind")):
                yield value
            yield from _find_specs(value.values())
