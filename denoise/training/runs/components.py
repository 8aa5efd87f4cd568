"""Instantiating the config groups that name a `_target_`: optimizer, scheduler, callbacks and logger."""

import inspect
from collections.abc import Mapping
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import UNSAFE_DISABLE_EXECUTION_CHECKS, instantiate
from lightning import Callback

from denoise.errors import DenoiseError
from denoise.training.model import Model


def instantiate_setting(settings: Any, key: str, **arguments: Any) -> Any:
    """Return Hydra's `instantiate` of `settings`, with a short message about `key` if that fails."""
    try:
        # A config is the user's own program, as a plugin is, so it may name any target.
        return instantiate(
            settings, _convert_="all", _execution_whitelist_=UNSAFE_DISABLE_EXECUTION_CHECKS, **arguments
        )
    except (InstantiationException, TypeError, ValueError) as error:
        raise DenoiseError(f"Cannot create `{key}`: {error.__cause__ or error}") from error


def configure_optimization(model: Model, optimizer: Mapping[str, Any], scheduler: Mapping[str, Any]) -> None:
    """Give `model` the factories that these config groups describe. A null argument is left to the model."""
    if not optimizer.get("_target_"):
        raise DenoiseError("`optimizer` has no `_target_`. Pass `optimizer=adamw`, or name a class.")
    model.optimizer_factory = _create_factory(optimizer, "optimizer")
    model.scheduler_interval = scheduler.get("interval")
    if model.scheduler_interval not in (None, "step", "epoch"):
        raise DenoiseError(f"`scheduler.interval` is {model.scheduler_interval!r}; it must be step or epoch.")
    arguments = {name: value for name, value in scheduler.items() if name != "interval"}
    model.scheduler_factory = _create_factory(arguments, "scheduler") if scheduler.get("_target_") else None


def create_callbacks(settings: Mapping[str, Any], model: Model) -> list[Callback]:
    """Return the callbacks under their names in `settings`. `monitor: auto` selects the model's metric."""
    callbacks = []
    for name, arguments in settings.items():
        if arguments is None:
            continue
        if not isinstance(arguments, Mapping) or "_target_" not in arguments:
            raise DenoiseError(
                f"`callbacks.{name}` has no `_target_`. Write `+callbacks.NAME._target_=CLASS`."
            )
        if arguments.get("monitor") == "auto":
            arguments = {**arguments, "monitor": f"val/{model.monitor}", "mode": model.monitor_mode}
        elif arguments.get("mode") == "auto":
            raise DenoiseError(
                f"`callbacks.{name}.monitor` is set, so set `callbacks.{name}.mode` to min or max."
            )
        callbacks.append(instantiate_setting(arguments, f"callbacks.{name}"))
    return callbacks


def _create_factory(settings: Mapping[str, Any], key: str) -> Any:
    factory = instantiate_setting(
        {name: value for name, value in settings.items() if value is not None}, key, _partial_=True
    )
    try:
        inspect.signature(factory.func).bind_partial(None, **factory.keywords)
    except TypeError as error:
        raise DenoiseError(f"`{key}` does not fit {settings['_target_']}: {error}.") from error
    return factory
