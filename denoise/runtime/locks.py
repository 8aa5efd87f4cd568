"""Exclusive locks on directories, between processes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from denoise.errors import DenoiseError
from denoise.runtime.files import discard_partial_files

log = logging.getLogger(__name__)

LOCK_NAME = ".lock"
MAX_LOCK_ATTEMPTS = 100
"""An attempt fails only when another process deletes the directory at that moment."""


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and hold its lock. The operating system releases the lock of a killed process."""
    try:
        lock = _acquire_lock(directory)
    except OSError as error:
        raise DenoiseError(f"Cannot write in {directory}: {error.strerror or error}.") from error
    try:
        discard_partial_files(directory)
        yield
    finally:
        lock.release()


@contextmanager
def lock_temporary_directory(directory: Path) -> Iterator[None]:
    """Like `lock_directory`, but then delete `directory` and any new parents, if they are empty."""
    created_parents = list(takewhile(lambda parent: not parent.exists(), directory.parents))
    try:
        with lock_directory(directory):
            try:
                yield
            finally:
                # Unlinked while it is held. FileLock rejects a lock on an unlinked file, so a waiter retries.
                (directory / LOCK_NAME).unlink(missing_ok=True)
    finally:
        with suppress(OSError):  # not empty
            for path in (directory, *created_parents):
                path.rmdir()


def _acquire_lock(directory: Path) -> BaseFileLock:
    lock = FileLock(directory / LOCK_NAME)
    attempts_left = MAX_LOCK_ATTEMPTS
    while True:
        try:
            directory.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                log.info("Waiting for another job that is working in %s", directory)
                lock.acquire()
            return lock
        except FileNotFoundError, FileExistsError:
            attempts_left -= 1
            if not attempts_left:
                raise
