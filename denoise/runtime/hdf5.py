"""Writing HDF5 files so that a full disk raises an exception.

HDF5 does not survive a failed write: h5py prints "Exception ignored", and the process may crash when the
file is closed. So HDF5 writes through a stream that hides the first error until the file is closed.
"""

import io
import os
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py


class _DeferredErrorFile(io.FileIO):
    """A file that stores its first write error in `error`, and discards all later writes."""

    error: OSError | None = None

    def readinto(self, buffer: Buffer, /) -> int:
        """Fill all of `buffer`. HDF5 expects zeros past the end of the file, and h5py ignores the count."""
        data, offset = memoryview(buffer).cast("B"), 0
        while count := super().readinto(data[offset:]):
            offset += count
        data[offset:] = bytes(len(data) - offset)
        return len(data)

    def write(self, buffer: Buffer, /) -> int:
        data, offset = memoryview(buffer).cast("B"), 0
        try:
            while self.error is None and offset < len(data):
                offset += super().write(data[offset:])
        except OSError as error:
            self.error = error
        return len(data)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return size or 0


@contextmanager
def write_hdf5(path: Path) -> Iterator[h5py.File]:
    """Yield a new HDF5 file at `path`. If any write failed, raise its `OSError` after closing the file.

    Args:
        path: A temporary path, from `atomic_path` or `OutputSet.replace`. It is corrupt after an error.
    """
    with _DeferredErrorFile(path, "w+") as stream:
        try:
            with h5py.File(stream, "w") as file:
                yield file
        finally:
            if stream.error is not None:
                raise stream.error
        os.fsync(stream.fileno())
