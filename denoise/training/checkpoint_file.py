"""Checkpoint files: checksummed, atomic, free of pickled code, and migrated on reading."""

import io
import zipfile
from pathlib import Path
from typing import Any

import lightning
import torch

from denoise.errors import DenoiseError
from denoise.runtime.files import atomic_path
from denoise.training.migration import FORMAT_VERSION, migrate_checkpoint

FORMAT = "denoise"


def write_checkpoint(contents: dict[str, Any], path: Path) -> None:
    # torch's own file writer would report a full disk as an obscure RuntimeError.
    buffer = io.BytesIO()
    torch.save(contents, buffer)
    with atomic_path(path) as temporary_path:
        temporary_path.write_bytes(buffer.getbuffer())


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Return the contents of a checkpoint of any release, in the current format and on the CPU."""
    if not path.is_file():
        raise DenoiseError(f"There is no checkpoint at {path}. Name the model.ckpt of a run directory.")
    contents = _load_contents(path)
    if not contents:
        raise DenoiseError(
            f"{path} is damaged or is not a denoise checkpoint. Name the model.ckpt of a run directory."
        )
    if contents["version"] > FORMAT_VERSION:
        raise DenoiseError(
            f"{path} has format version {contents['version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade denoise."
        )
    return {"pytorch-lightning_version": lightning.__version__} | migrate_checkpoint(contents)


def is_valid_checkpoint(path: Path, resumable: bool = False) -> bool:
    """Return whether `path` is an undamaged checkpoint and, if `resumable`, has the training state too."""
    return path.is_file() and ("optimizer_states" if resumable else "state_dict") in _load_contents(path)


def _load_contents(path: Path) -> dict[str, Any]:
    """Return an empty dictionary for a damaged or foreign file."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch writes checksums, but does not verify them
                return {}
        contents = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError as error:
        raise DenoiseError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception:  # half a dozen types, depending on the bytes
        return {}
    return contents if isinstance(contents, dict) and contents.get("format") == FORMAT else {}
