"""A real Dask scheduler and worker processes, on the loopback interface."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parent.parent


@contextmanager
def dask_cluster(directory, workers=2):
    """Yield the scheduler's address and the workers' processes, which may be killed."""

    def start_process(*arguments):
        common = "--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", str(scheduler_file)
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])}
        command = [sys.executable, "-m", "dask", *arguments, *common]
        return subprocess.Popen(command, cwd=directory, env=environment, stderr=subprocess.DEVNULL)

    scheduler_file = directory / "scheduler.json"
    processes = [start_process("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")]
    try:
        processes += [start_process("worker", "--no-nanny", "--nthreads", "1") for _ in range(workers)]
        while not (scheduler_file.exists() and scheduler_file.read_text().endswith("}")):
            assert processes[0].poll() is None
            time.sleep(0.1)
        address = json.loads(scheduler_file.read_text())["address"]
        from distributed import Client

        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=120)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()
