"""Libraries that only some users need."""

from importlib import import_module
from typing import Any

from denoise.errors import DenoiseError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """`module`, or a message that names the extra of `pyproject.toml` which brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise DenoiseError(
            f'{purpose} needs {error.name}. In the directory of denoise, run `pip install ".[{extra}]"`.'
        ) from error
