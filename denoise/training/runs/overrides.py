"""Rewriting command-line overrides that Hydra would refuse as they are typed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from denoise.errors import DenoiseError
from denoise.training.runs.directory import RunDirectory
from denoise.training.runs.settings import flatten_settings

EXPERIMENT_KEYS = ("data", "model", "filter", "pretrain")
"""Top-level keys that exist only once an experiment is chosen."""
OVERRIDE = re.compile(r"([+~]*[\w.@/]+)=(.*)", re.DOTALL)


def parse_override(text: str) -> Override:
    return OverridesParser.create().parse_override(text)


def quote_value(value: str) -> str:
    return QuotedString(value, Quote.single).with_quotes()


def quote_invalid_values(arguments: Sequence[str]) -> list[str]:
    """Quote the values that Hydra's grammar rejects, such as `données` or `epoch=1-step=4.ckpt`.

    Commas and enclosing brackets keep their meaning. A value with quotes or braces of its own is unchanged.
    """

    def is_valid(value: str) -> bool:
        with suppress(HydraException):
            return bool(parse_override(f"key={value}"))
        return False

    def quote_argument(text: str) -> str:
        match = OVERRIDE.fullmatch(text)
        if not match or is_valid(value := match[2]) or re.search(r"""^['"{]|^\w+\(.*\)$""", value):
            return text
        is_list = value.startswith("[") and value.endswith("]")
        items = ",".join(
            item if is_valid(item) else quote_value(item)
            for item in (value[1:-1] if is_list else value).split(",")
        )
        return f"{match[1]}=[{items}]" if is_list else f"{match[1]}={items}"

    return list(map(quote_argument, arguments))


def defer_to_jobs(arguments: list[str]) -> list[str]:
    """Let a sweep over experiments take settings such as `data.root=DIR`.

    Hydra first composes a sweep without any swept value, so with no experiment, and would refuse them. As
    sweeps of one value, they are applied to each job's own config.
    """
    overrides = {
        text: parse_override(text)
        for text in arguments
        if re.match(rf"(experiment|{'|'.join(EXPERIMENT_KEYS)})[\w./@]*=", text)
    }
    if not any(each.key_or_group == "experiment" and each.is_sweep_override() for each in overrides.values()):
        return arguments
    deferred = {
        # Hydra cannot sweep over null alone, so that value is force-added instead.
        text: f"++{text}" if override.value() is None else text.replace("=", "=choice(", 1) + ")"
        for text, override in overrides.items()
        if not override.is_sweep_override()
    }
    return [deferred.get(text, text) for text in arguments]


def allow_stored_keys(arguments: list[str]) -> list[str]:
    """Let a command set a key that its run was started with, and that the current defaults do not have."""
    stored: set[str] = set()
    for run_dir in (
        Path(str(parse_override(text).value())) for text in arguments if text.startswith("run_dir=")
    ):
        for record in *run_dir.glob("run.json"), *run_dir.glob("*/run.json"):
            with suppress(DenoiseError):  # a damaged directory is reported by its own job
                stored |= flatten_settings(RunDirectory(record.parent).read_config()).keys()
    settings = {key for key in stored if key.partition(".")[0] in EXPERIMENT_KEYS}
    return [f"++{text}" if text.partition("=")[0] in settings else text for text in arguments]


def find_overridden_keys(overrides: Sequence[str], config: Mapping[str, Any]) -> Iterator[str]:
    """Yield the dotted keys that `overrides` set. A choice such as `model=cae1d` sets only the kind."""
    settings = flatten_settings(config)
    for override in map(parse_override, overrides):
        key, value = override.package or override.key_or_group, override.value()
        below = [name for name in settings if name.startswith(f"{key}.")]
        if isinstance(value, dict):
            yield from flatten_settings(value, f"{key}.")
        elif below:
            yield from (name for name in below if name.endswith((".kind", "._target_")))
        else:
            yield key
