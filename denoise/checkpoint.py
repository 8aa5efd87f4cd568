"""Saving and loading models by path alone: a version, plain specs and weights, with no pickled code."""

from pathlib import Path

from denoise.errors import DenoiseError
from denoise.registry import build
from denoise.training.checkpoint_file import read_checkpoint, write_checkpoint
from denoise.training.model import Model

UNREGISTERED = (
    "Decorate the model's class, and that of any module passed to it, with `@denoise.register(KIND)`. "
    "Otherwise use Lightning's `load_from_checkpoint`, and pass it the modules."
)


def save(model: Model, path: str | Path) -> None:
    """Write `model` with its preprocessing and provenance, and no training state, to `path`."""
    header = model.create_header()
    if header["model"] is None:
        raise DenoiseError(f"This {type(model).__name__} cannot be rebuilt from a path alone. {UNREGISTERED}")
    weights = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
    write_checkpoint(header | {"state_dict": weights}, Path(path))


def load(path: str | Path) -> Model:
    """Return the model at `path`, on the CPU and in evaluation mode. Nothing is downloaded."""
    contents = read_checkpoint(Path(path))
    if contents["model"] is None:
        raise DenoiseError(f"{path} does not name a registered kind of model. {UNREGISTERED}")
    model = build(contents["model"])
    model.on_load_checkpoint(contents)
    try:
        model.load_state_dict(contents["state_dict"])
    except RuntimeError as error:
        raise DenoiseError(
            f"The weights in {path} do not fit the kind {model.spec['kind']!r} as it is now defined. "
            "Use the plugin file that it was trained with."
        ) from error
    return model.eval()
