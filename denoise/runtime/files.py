"""Atomic writes of single files, and checks of output paths."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from denoise.errors import DenoiseError


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Turn an `OSError` in the block, such as a full disk, into a `DenoiseError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise DenoiseError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which replaces `path` if the block raises no exception."""
    temporary = path.with_name(f".partial-{secrets.token_hex(4)}-{path.name}")
    with translate_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            sync_file(temporary)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def sync_file(path: Path) -> None:
    """Flush `path` to storage. Network file systems may report a full disk or quota only here."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def escape_surrogates(text: str) -> str:
    r"""Return `text` with each byte of a file name that is not UTF-8 as an escape, such as `\udce9`."""
    return text.encode(errors="backslashreplace").decode()


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8."""
    with atomic_path(path) as temporary:
        temporary.write_text(escape_surrogates(text), encoding="utf-8")


def copy_file(source: Path, destination: Path) -> None:
    """Copy the content of `source` to `destination` atomically."""
    with atomic_path(destination) as temporary:
        shutil.copyfile(source, temporary)


def check_destinations(destinations: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise `DenoiseError` if a destination is one of `inputs`, occurs twice, or is not writable."""
    inputs_by_id = {_get_file_id(path): path for path in inputs if path.exists()}
    seen = set()
    for path in destinations:
        if path.exists() and _get_file_id(path) in inputs_by_id:
            raise DenoiseError(
                f"Writing {path} would overwrite the input {inputs_by_id[_get_file_id(path)]}. "
                "Choose another output path."
            )
        # Case-insensitive, as the file systems of macOS and Windows are.
        key = str(path.resolve()).casefold()
        if key in seen:
            raise DenoiseError(
                f"Two results would both be written to {path}. Rename one, or use separate commands."
            )
        seen.add(key)
        directory = next(parent for parent in path.resolve().parents if parent.exists())
        if path.is_dir() or not directory.is_dir() or not os.access(directory, os.W_OK):
            raise DenoiseError(f"Cannot write a file at {path}. Choose another output path.")


def _get_file_id(path: Path) -> tuple[int, int]:
    """Return the device and inode numbers, which a file shares with all links to it."""
    status = path.stat()
    return status.st_dev, status.st_ino


def discard_partial_files(directory: Path) -> None:
    """Delete the temporary files that killed `atomic_path` writers left. The caller holds the lock."""
    for path in directory.glob(".partial-*-*"):
        path.unlink()
