"""The cache that jobs share."""

import hashlib
import json
import logging
import os
from collections.abc import Callable
from pathlib import Path

from platformdirs import user_cache_path

from denoise.runtime.files import atomic_path, write_text
from denoise.runtime.locks import lock_directory

log = logging.getLogger(__name__)


def hash_json(value: object) -> str:
    """Return a 16-digit hash of a JSON-serializable value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def get_cache_directory() -> Path:
    return Path(os.environ.get("DENOISE_CACHE") or user_cache_path("denoise")).expanduser()


def get_cache_entry(kind: str, depends_on: object) -> Path:
    """Return the directory of one cache entry, named by a hash of all that it depends on."""
    return get_cache_directory() / kind / hash_json(depends_on)


def build_once(path: Path, build: Callable[[Path], object]) -> Path:
    """Return `path`, after `build` has written it if it is missing or truncated."""
    if not is_valid_entry(path):
        with lock_directory(path.parent):
            if not is_valid_entry(path):
                store_entry(path, build)
    return path


def store_entry(path: Path, build: Callable[[Path], object]) -> None:
    """Have `build` write the entry at `path`, and record its size. The caller holds the directory's lock."""
    if path.exists() and _get_size_path(path).exists():
        log.warning("%s was damaged, and is made again.", path)
    with atomic_path(path) as temporary_path:
        build(temporary_path)
    write_text(_get_size_path(path), str(path.stat().st_size))


def is_valid_entry(path: Path) -> bool:
    """Return whether an entry has its recorded size. A copy onto a full disk may be truncated."""
    try:
        return _get_size_path(path).read_bytes() == str(path.stat().st_size).encode()
    except OSError:
        return False


def _get_size_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.size")
