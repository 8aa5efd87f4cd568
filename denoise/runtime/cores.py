"""Parallelizing torch code over the CPU cores."""

from collections.abc import Callable, Iterable, Iterator

import torch

from denoise.runtime.threads import map_in_order


def map_on_cores[T, R](
    function: Callable[[T], R],
    items: Iterable[T],
    device: torch.device | None = None,
    max_threads: int | None = None,
) -> Iterator[R]:
    """`map` in order, one item a core, which is faster than splitting each small operation among them.

    `max_threads` limits the concurrent items, where each takes much memory.
    """
    cores = torch.get_num_threads()
    # A GPU gets one thread: CUDA's linear algebra cannot start from two at once.
    threads = 1 if device is not None and device.type == "cuda" else min(cores, max_threads or cores)
    try:
        yield from map_in_order(function, items, threads, lambda: torch.set_num_threads(1))
    finally:
        torch.set_num_threads(cores)
