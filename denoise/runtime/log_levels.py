"""Changing log levels for the duration of a call."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def use_log_level(level: int, *names: str) -> Iterator[None]:
    """Set the named loggers to `level`, and restore the caller's levels afterwards."""
    previous = {logger: logger.level for logger in map(logging.getLogger, names)}
    for logger in previous:
        logger.setLevel(level)
    try:
        yield
    finally:
        for logger, previous_level in previous.items():
            logger.setLevel(previous_level)
