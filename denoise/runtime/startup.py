"""Setting up a process for speed."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from importlib import import_module

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def preload_module(module: str) -> None:
    """Import `module` with garbage collection suspended. Only for a command's own process.

    torch and Lightning create about a million long-lived objects, which the collector would traverse
    repeatedly during the import.
    """
    if module not in sys.modules:
        gc.disable()
        try:
            import_module(module)
        finally:
            gc.freeze()
            gc.enable()
        atexit.register(_discard_shutdown_messages)


def _discard_shutdown_messages() -> None:
    """Triton's bindings report frozen objects as leaks when Python ends. Unfreezing them takes a second."""
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def keep_freed_memory() -> None:
    """Make glibc reuse freed tensors, which it would unmap. This is irreversible: only for commands."""
    if platform.libc_ver()[0] == "glibc":
        for option in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 1 << 28)
