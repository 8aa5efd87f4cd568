"""The kinds of setting in a config, and the validation that needs no torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from denoise.errors import DenoiseError
from denoise.runtime.cache import hash_json

CONFIGS = Path(__file__).parents[2] / "conf"
SCALES = ("smoke", "laptop", "paper")
BUDGET_KEYS = ("max_epochs", "max_steps")
"""The `trainer` keys that may grow during a run's life."""
HARDWARE_KEYS = ("accelerator", "devices", "num_nodes", "strategy", "precision", "enable_progress_bar")
"""The `trainer` keys that may change at any time."""
STAGE_KEYS = (
    "checkpoint",
    "data",
    "model",
    "optimizer",
    "scheduler",
    "callbacks",
    "trainer",
    "evaluation",
    "seed",
    "plugins",
)
PRECISIONS = ("auto", "32-true", "bf16-mixed", "16-mixed")
SHORT_PRECISIONS = ("32", "bf16", "16", "None")
"""Lightning's other names for those."""


def validate_config(config: Mapping[str, Any]) -> None:
    """Refuse settings that would end in a traceback, or in a finished run that was never trained."""
    _require_count(config["seed"], "seed", minimum=0)
    for key in "plugins", "stages":
        if not isinstance(config[key], list):
            raise DenoiseError(f"`{key}` is {config[key]!r}; write it as a list: `{key}=[{config[key]}]`.")
    _validate_trainer(config["trainer"], "trainer")
    for name in config["stages"]:
        if not isinstance(config.get(name), Mapping):
            raise DenoiseError(f"`stages` names {name!r}, but the config has no such stage.")
        if unknown := [key for key in config[name] if key not in STAGE_KEYS]:
            raise DenoiseError(f"Nothing reads `{name}.{unknown[0]}`. A stage has {', '.join(STAGE_KEYS)}.")
        _validate_trainer(config["trainer"] | config[name]["trainer"], f"{name}.trainer")


def _validate_trainer(trainer: Mapping[str, Any], name: str) -> None:
    for key in BUDGET_KEYS:
        if trainer[key] != -1:
            _require_count(trainer[key], f"{name}.{key}", alternative=", or -1 for no limit")
    if all(trainer[key] == -1 for key in BUDGET_KEYS):
        raise DenoiseError(f"Training needs an end, so set `{name}.max_epochs` or `max_steps`.")
    if "logger" in trainer:
        raise DenoiseError(f"`{name}.logger` is set by the `logger` group: pass `+logger._target_=CLASS`.")
    if not isinstance(trainer.get("callbacks", []), list):
        raise DenoiseError(f"`{name}.callbacks` must be a list, such as `[{{_target_:CLASS}}]`.")
    if isinstance(trainer["devices"], list):
        raise DenoiseError(f"`{name}.devices` is a count. Choose among GPUs with CUDA_VISIBLE_DEVICES.")
    if trainer["devices"] not in ("auto", -1):
        _require_count(trainer["devices"], f"{name}.devices", alternative=", or auto")
    _require_count(trainer["num_nodes"], f"{name}.num_nodes")
    if trainer.get("limit_train_batches") == 0:
        raise DenoiseError(f"`{name}.limit_train_batches` is 0, which would train nothing.")
    for key in "limit_train_batches", "limit_val_batches", "gradient_clip_val":
        if not isinstance(trainer.get(key), int | float | None):
            raise DenoiseError(f"`{name}.{key}` is {trainer[key]!r}; it must be a number or null.")
    if str(trainer["precision"]) not in PRECISIONS + SHORT_PRECISIONS:
        raise DenoiseError(
            f"`{name}.precision` is {trainer['precision']!r}; it must be one of {', '.join(PRECISIONS)}. "
            "The weights stay in float32, which whitening, phases and checkpoints need."
        )


def _require_count(value: object, name: str, minimum: int = 1, alternative: str = "") -> None:
    if type(value) is not int or value < minimum:
        raise DenoiseError(
            f"`{name}` is {value!r}; it must be an integer of at least {minimum}{alternative}."
        )


def hash_default_configs() -> str:
    """Return a hash of the packaged configs, which shows whether they changed during a run's life."""
    return hash_json([path.read_text(encoding="utf-8") for path in sorted(CONFIGS.rglob("*.yaml"))])


def flatten_settings(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested settings under dotted keys, as they are typed on the command line."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        name = f"{prefix}{key}"
        flat |= flatten_settings(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat
