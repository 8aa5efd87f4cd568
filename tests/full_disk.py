"""A stand-in for a full disk."""

import resource
from contextlib import contextmanager


@contextmanager
def limit_file_size(byte_count):
    """Make this process's writes beyond `byte_count` in any file fail with "File too large"."""
    previous = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, previous[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous)


def read_tree(directory):
    """Return the content of each file below `directory`, and None for each subdirectory, by relative path."""
    return {
        str(path.relative_to(directory)): path.read_bytes() if path.is_file() else None
        for path in directory.rglob("*")
    }
