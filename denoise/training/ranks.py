"""Collective operations among the processes of one job. With a single process, each is trivial."""

from collections.abc import Callable
from datetime import timedelta
from functools import cache
from typing import Any

from torch import distributed

from denoise.errors import DenoiseError

COLLECTIVE_TIMEOUT = timedelta(days=30)
"""Rank zero may wait days for another job's filter, far beyond the timeout of a training step."""


def get_world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def is_rank_zero() -> bool:
    return get_world_size() == 1 or distributed.get_rank() == 0


def run_on_rank_zero[T](function: Callable[[], T]) -> T:
    """Call `function` on rank zero alone. Every rank gets its result, or raises its `DenoiseError`."""
    if get_world_size() == 1:
        return function()
    outcome: list[Any] = [None]
    if is_rank_zero():
        try:
            outcome[0] = function()
        except DenoiseError as error:
            outcome[0] = error
    distributed.broadcast_object_list(outcome, group=_get_long_timeout_group())
    if isinstance(outcome[0], DenoiseError):
        raise outcome[0]
    return outcome[0]


@cache
def _get_long_timeout_group() -> Any:
    return distributed.new_group(backend="gloo", timeout=COLLECTIVE_TIMEOUT)
