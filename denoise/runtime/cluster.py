"""Mapping a function over the workers of a Dask cluster."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from denoise.errors import DenoiseError
from denoise.runtime.extras import import_extra

log = logging.getLogger(__name__)

CONNECT_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 10
"""Long enough for workers that were started together with the command to connect."""
POLL_INTERVAL_SECONDS = 1
PENDING_ITEMS_PER_THREAD = 4
"""Enough that one slow item leaves no worker idle."""


def map_on_cluster[T, R](function: Callable[[T], R], items: Iterable[T], scheduler: str) -> Iterator[R]:
    """Yield `function(item)` for each item, in order, computed by the workers of a Dask scheduler.

    The function, the items and the results are pickled, so they should be small, and their paths absolute.
    The items of a lost worker are run again by another. An exception in `function` is raised here.

    Args:
        scheduler: An address such as `tcp://host:8786`.

    Raises:
        DenoiseError: If the scheduler is unreachable, or no worker joins within `WORKER_TIMEOUT_SECONDS`.
    """
    distributed = import_extra("distributed", "dask", "--scheduler")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DenoiseError(
            f"No Dask scheduler answers at {scheduler}. Give the address that `dask scheduler` prints."
        ) from error
    pending: deque[Any] = deque()
    monitor = _WorkerMonitor(client, scheduler)
    try:
        with client:
            for item in items:
                # Bound with `partial`, as Dask would search a bare tuple or list for keys of its task graph.
                pending.append(client.submit(partial(function, item), pure=False))
                # Counted each time, as workers from a batch queue may join at any moment.
                while len(pending) > PENDING_ITEMS_PER_THREAD * max(1, monitor.count_threads()):
                    yield monitor.wait_for_result(pending.popleft())
            while pending:
                yield monitor.wait_for_result(pending.popleft())
    except distributed.KilledWorker as error:
        raise DenoiseError(
            f"Several workers of {scheduler} died on the same task. Give them more memory."
        ) from error
    except (distributed.CancelledError, distributed.comm.CommClosedError) as error:
        raise DenoiseError(
            f"The connection to the Dask scheduler at {scheduler} was lost. Run the command again."
        ) from error


class _WorkerMonitor:
    """Waits for futures, and reports a cluster that has no workers to compute them."""

    def __init__(self, client: Any, address: str) -> None:
        self.client, self.address = client, address
        self.has_had_workers = False

    def count_threads(self) -> int:
        thread_count = sum(self.client.nthreads().values())
        self.has_had_workers |= thread_count > 0
        return thread_count

    def wait_for_result(self, future: Any) -> Any:
        """Return the result. Workers that were lost may be replaced by a batch queue, so that only warns."""
        deadline = time.monotonic() + WORKER_TIMEOUT_SECONDS
        while not future.done():
            if self.count_threads():
                deadline = time.monotonic() + WORKER_TIMEOUT_SECONDS
            elif time.monotonic() > deadline:
                problem = f"The Dask scheduler at {self.address} has no workers."
                remedy = f"Start some with `dask worker {self.address}`"
                if not self.has_had_workers:
                    raise DenoiseError(f"{problem} {remedy}, and run the command again.")
                log.warning("%s %s. Waiting for them.", problem, remedy)
                deadline = float("inf")
            with suppress(TimeoutError):
                future.exception(timeout=POLL_INTERVAL_SECONDS)
        return future.result()
