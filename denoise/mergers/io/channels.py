"""The interface of the format readers: evenly sampled channels, whose samples are read on demand."""

import io
import os
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from compression import zstd
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from isal import igzip, isal_zlib

from denoise.errors import DenoiseError

BLOCK_SIZE = 1 << 20
"""The samples, rows or bytes that are decoded at once."""
MAX_CACHED_CHANNELS, MAX_CACHED_ON_DISK = 24, 8
"""Enough for three detectors on both sides of a file boundary, with their masks and without them."""
MAX_IN_MEMORY_BYTES = 4 << 20
"""A larger decoded channel is stored in a temporary file."""
GZIP_MAGIC = b"\x1f\x8b"
CORRUPTION_ERRORS: tuple[type[Exception], ...] = (
    OSError,
    EOFError,
    LookupError,
    ValueError,
    TypeError,
    OverflowError,
    RuntimeError,
    zstd.ZstdError,
    cast(type[Exception], isal_zlib.error),  # its type stub declares the class as an instance
)
"""The exceptions that the libraries raise on a truncated or corrupt file."""


class UnusableFileError(Exception):
    """A file that is skipped. The message continues a sentence that begins with the file's name."""


@dataclass(frozen=True)
class Channel:
    """A time series without gaps, as its file describes it. Metadata that the file lacks is None."""

    name: str
    start: float | None
    """GPS seconds."""
    spacing: float | None
    """Seconds."""
    samples: Any
    """Read by slicing. The series is `samples[first : first + size]`."""
    size: int
    dtype: np.dtype
    first: int = 0
    detector: str | None = None
    bits: Mapping[str, int] = field(default_factory=dict)
    """For a mask, the position of each bit by its name, if the file names them."""


@dataclass(frozen=True)
class DecodedSamples:
    """Samples without random access, such as text. They are decoded at the first read, and cached."""

    path: Path
    name: str
    decode: Callable[[Path], Iterator[np.ndarray]]
    """Reads `path` as blocks of samples."""

    def __getitem__(self, span: slice) -> np.ndarray:
        samples = np.empty(span.stop - span.start)
        with self._open_spool() as spool:
            spool.seek(span.start * samples.itemsize)
            return samples[: spool.readinto(samples.data) // samples.itemsize]

    def count_samples(self) -> int:
        with self._open_spool() as spool:
            return spool.seek(0, os.SEEK_END) // np.dtype(np.float64).itemsize

    @contextmanager
    def _open_spool(self) -> Iterator[Any]:
        status = self.path.stat()
        # A forked process would share the spool files' offsets with its parent.
        key = (os.getpid(), self.path, self.name, status.st_mtime_ns, status.st_size)
        with _CACHE_LOCK:
            if key not in _CACHE:
                _CACHE[key] = self._decode_to_spool()
            _CACHE.move_to_end(key)
            _evict_oldest()
            if isinstance(spool := _CACHE[key], Exception):
                raise spool.with_traceback(None)
            yield spool

    def _decode_to_spool(self) -> Any:
        """Return a temporary file of float64, or the exception, so that a corrupt file is decoded once."""
        spool = tempfile.SpooledTemporaryFile(MAX_IN_MEMORY_BYTES)  # noqa: SIM115
        try:
            for block in self.decode(self.path):
                _write_temporary(spool, np.ascontiguousarray(block, np.float64).ravel().data)
        except _READ_ERRORS as error:
            spool.close()
            return error
        return spool


_READ_ERRORS: tuple[type[Exception], ...] = (UnusableFileError, *CORRUPTION_ERRORS)
_CACHE: OrderedDict[tuple, Any] = OrderedDict()
_CACHE_LOCK = threading.Lock()


def _evict_oldest() -> None:
    on_disk = [
        key
        for key, spool in _CACHE.items()
        if not isinstance(spool, Exception) and spool.seek(0, os.SEEK_END) > MAX_IN_MEMORY_BYTES
    ]
    for key in {*list(_CACHE)[:-MAX_CACHED_CHANNELS], *on_disk[:-MAX_CACHED_ON_DISK]}:
        if not isinstance(spool := _CACHE.pop(key), Exception):
            spool.close()


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(GZIP_MAGIC)) == GZIP_MAGIC


def open_bytes(path: Path) -> Any:
    """Open `path` for binary reading, and decompress it transparently if it is gzipped."""
    return igzip.open(path) if is_gzipped(path) else path.open("rb")


def open_text(path: Path, errors: str = "strict") -> IO[str]:
    """Like `open_bytes`, as UTF-8 text with or without a byte order mark. `errors` is that of `open`."""
    return io.TextIOWrapper(open_bytes(path), "utf-8-sig", errors)


@contextmanager
def decompress_to_file(path: Path) -> Iterator[Path]:
    """Yield `path`, or a temporary decompressed copy if it is gzipped, for readers that need to seek."""
    if not is_gzipped(path):
        yield path
        return
    with igzip.open(path) as packed, tempfile.NamedTemporaryFile(prefix="denoise-") as plain:
        while block := packed.read(BLOCK_SIZE):
            _write_temporary(plain, block)
        yield Path(plain.name)


def _write_temporary(file: IO[bytes], block: bytes | memoryview) -> None:
    """Write `block`. A full disk raises `DenoiseError`, so that it is not reported as a corrupt input."""
    try:
        file.write(block)
        file.flush()
    except OSError as error:
        raise DenoiseError(
            f"Cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}. "
            "Free some space, or set TMPDIR to another directory."
        ) from error
