import os
import socket
import time

import pytest
from dask_cluster import dask_cluster
from distributed import LocalCluster

from denoise import DenoiseError
from denoise.runtime import cluster


def test_results_stay_ordered_when_a_worker_is_killed_and_exceptions_propagate(tmp_path):
    def multiply(pair):
        time.sleep(0.05)
        return pair[0] * pair[1], os.getpid()

    def raise_error(item):
        raise DenoiseError(f"bad {item}")

    with dask_cluster(tmp_path) as (address, workers):
        results = cluster.map_on_cluster(multiply, [(n, n) for n in range(40)], address)
        early = [next(results) for _ in range(10)]
        workers[0].kill()
        squares, processes = zip(*early, *results, strict=True)
        assert list(squares) == [n * n for n in range(40)]
        assert set(processes) == {worker.pid for worker in workers}
        with pytest.raises(DenoiseError, match="bad 1"):
            list(cluster.map_on_cluster(raise_error, [1], address))


def test_an_unreachable_scheduler_is_reported(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(DenoiseError, match=f"No Dask scheduler answers at {address}"):
            list(cluster.map_on_cluster(abs, [1], address))


def test_a_cluster_without_workers_is_an_error_at_the_start_and_a_warning_later(monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(cluster, "POLL_INTERVAL_SECONDS", 0.02)
    monkeypatch.setattr(cluster, "PENDING_ITEMS_PER_THREAD", 0)
    options = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1", "threads_per_worker": 1}
    with LocalCluster(n_workers=0, dashboard_address="127.0.0.1:0", **options) as local:
        with pytest.raises(DenoiseError, match=r"has no workers\. Start some with `dask worker"):
            list(cluster.map_on_cluster(abs, [-1], local.scheduler_address))

        def scale_to(worker_count):
            local.scale(worker_count)
            while len(local.scheduler.workers) != worker_count:
                time.sleep(0.01)

        def generate_items():
            yield -1
            scale_to(0)
            yield -2

        warnings = []
        monkeypatch.setattr(cluster.log, "warning", lambda *words: warnings.append(words) or scale_to(1))
        scale_to(1)
        assert list(cluster.map_on_cluster(abs, generate_items(), local.scheduler_address)) == [1, 2]
        assert len(warnings) == 1
