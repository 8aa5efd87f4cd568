"""Timing one piece of work in a process of its own, so that its peak memory is its own too."""

import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

Work = Callable[[], object]
repeats_calls = True
"""Whether each piece of work is timed more than once. `--quick` turns this off."""


class Row(NamedTuple):
    work: str
    unit: str
    rate: float
    megabytes: float
    peer: str = ""
    peer_rate: float = float("nan")

    def __str__(self) -> str:
        beside = (
            f"{self.peer:22} {self.peer_rate:10,.4g} {self.rate / self.peer_rate:8.2f}×" if self.peer else ""
        )
        memory = f"{self.megabytes:6,.0f} MB" if self.megabytes else ""
        return f"{self.work:46} {self.rate:10,.5g} {self.unit:10} {memory:9}   {beside}"


def run_in_subprocess(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result of a call in a forked process, and that process's peak memory in MB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_call_with_peak_memory, function, *arguments).result()


def measure_rate(prepare: Callable[..., Work], items: float, *arguments: Any) -> tuple[float, float]:
    """Items a second of the work that `prepare` returns, at best in about a second of repeats; and MB."""
    seconds, megabytes = run_in_subprocess(_measure_best_seconds, prepare, *arguments)
    return items / seconds, megabytes


def _measure_best_seconds(prepare: Callable[..., Work], *arguments: Any) -> float:
    work = prepare(*arguments)
    spent: list[float] = []
    # The first call warms up, unless it is so long that this cannot matter.
    while not spent or (repeats_calls and sum(spent) < (5 if len(spent) == 1 else 1)):
        start = time.perf_counter()
        work()
        spent.append(time.perf_counter() - start)
    return min(spent)


def _call_with_peak_memory(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    result = function(*arguments)
    peaks = (resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return result, max(peaks) / 1024
