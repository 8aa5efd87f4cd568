"""Mapping over threads with bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def map_in_order[T, R](
    function: Callable[[T], R],
    items: Iterable[T],
    threads: int,
    initializer: Callable[[], object] | None = None,
) -> Iterator[R]:
    """Unlike `Executor.map`, this takes only a few items ahead."""
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads, initializer=initializer) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
