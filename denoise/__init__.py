"""Pull faint signals out of the noise of gravitational instruments."""

from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from denoise.errors import DenoiseError
from denoise.registry import register, register_lazily

if TYPE_CHECKING:
    from denoise.exporting.export import export
    from denoise.mergers.evaluate import evaluate
    from denoise.mergers.predict import predict
    from denoise.mergers.recover import recover
    from denoise.mergers.scan import scan
    from denoise.series.clean import clean

__all__ = [
    "DenoiseError",
    "clean",
    "evaluate",
    "export",
    "predict",
    "recover",
    "register",
    "scan",
]
# These modules import torch, which `denoise --help` should not wait for.
_TOOLS = {
    "clean": "denoise.series.clean",
    "evaluate": "denoise.mergers.evaluate",
    "export": "denoise.exporting.export",
    "predict": "denoise.mergers.predict",
    "recover": "denoise.mergers.recover",
    "scan": "denoise.mergers.scan",
}
_MODULES_WITH_KINDS = (
    "denoise.training.denoiser",
    "denoise.mergers.models",
    "denoise.series.cleaning.cleaner",
)

register_lazily(*(partial(import_module, module) for module in _MODULES_WITH_KINDS))


def __getattr__(name: str) -> Any:
    if name in _TOOLS:
        return getattr(import_module(_TOOLS[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
