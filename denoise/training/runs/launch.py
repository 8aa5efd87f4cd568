"""Starting the processes of one job: alone, spawned here, or launched one a rank from outside."""

import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import submitit
import torch
from lightning.fabric.plugins.environments.lightning import find_free_network_port
from lightning.pytorch.plugins.environments import SLURMEnvironment
from torch import distributed, multiprocessing

from denoise.errors import DenoiseError
from denoise.runtime.devices import choose_device
from denoise.runtime.log_levels import use_log_level
from denoise.runtime.startup import keep_freed_memory
from denoise.training import ranks
from denoise.training.runs.directory import RunDirectory
from denoise.training.runs.job import run_job

log = logging.getLogger(__name__)


def launch_job(config: Mapping[str, Any], path: Path) -> float:
    """Run the job on as many processes as `config["trainer"]` asks for; return its validation metric."""
    trainer = config["trainer"]
    devices = _count_devices(trainer)
    processes = devices * trainer["num_nodes"]
    if processes == 1:
        config = {**config, "trainer": trainer | {"strategy": "auto", "devices": 1}}
        return _run_logged(config, path)
    strategy = "ddp" if trainer["strategy"] == "auto" else trainer["strategy"]
    config = {**config, "trainer": trainer | {"strategy": strategy, "devices": devices}}
    _export_external_launch()
    if "WORLD_SIZE" in os.environ:
        if int(os.environ["WORLD_SIZE"]) != processes:
            raise DenoiseError(
                f"{os.environ['WORLD_SIZE']} processes were launched, but `trainer.devices` × "
                f"`trainer.num_nodes` is {processes}. Make them equal."
            )
        return _run_rank(config, path)
    if trainer["num_nodes"] > 1:
        raise DenoiseError("Several nodes need one launch a rank. Use `cluster=slurm`, srun or torchrun.")
    return _spawn_ranks(config, path, devices)


def _count_devices(trainer: Mapping[str, Any]) -> int:
    devices = trainer["devices"]
    if devices in ("auto", -1):
        return torch.cuda.device_count() if _uses_gpus(trainer) else 1
    return int(devices)


def _uses_gpus(trainer: Mapping[str, Any]) -> bool:
    """Found without trying a GPU, which would leave a context on one that belongs to another process."""
    return trainer["accelerator"] != "cpu" and torch.cuda.is_available()


def _export_external_launch() -> None:
    """Restate a launch by submitit or srun in torchrun's variables."""
    if "WORLD_SIZE" in os.environ:
        return
    if "SUBMITIT_EXECUTOR" in os.environ and submitit.JobEnvironment().num_tasks > 1:
        submitit.helpers.TorchDistributedEnvironment().export(set_cuda_visible_devices=False, overwrite=True)
    elif int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        slurm = SLURMEnvironment()
        _export_rank(
            slurm.global_rank(), slurm.local_rank(), slurm.world_size(), slurm.main_address, slurm.main_port
        )


def _export_rank(rank: int, local_rank: int, processes: int, address: str, port: int) -> None:
    names = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")
    os.environ.update(zip(names, map(str, (rank, local_rank, processes, address, port)), strict=True))


def _spawn_ranks(config: Mapping[str, Any], path: Path, processes: int) -> float:
    """Lightning's own launcher would start the whole sweep again in each child, so the job spawns them."""
    errors = multiprocessing.get_context("spawn").SimpleQueue()
    threads = max(1, torch.get_num_threads() // processes)
    try:
        multiprocessing.spawn(
            _run_child, (config, path, processes, find_free_network_port(), threads, errors), processes
        )
    except multiprocessing.ProcessExitedException:
        if errors.empty():
            raise
        raise errors.get() from None
    directory = RunDirectory(path)
    return directory.read_metrics()[directory.read_record()["monitor"]]


def _run_child(
    rank: int, config: Mapping[str, Any], path: Path, processes: int, port: int, threads: int, errors: Any
) -> None:
    _export_rank(rank, rank, processes, "127.0.0.1", port)
    keep_freed_memory()
    torch.set_num_threads(threads)
    try:
        _run_rank(config, path)
    except DenoiseError as error:
        errors.put(error)
        sys.exit(1)
    distributed.destroy_process_group()


def _run_rank(config: Mapping[str, Any], path: Path) -> float:
    on_gpu = _uses_gpus(config["trainer"])
    if on_gpu:  # a GPU that cannot run is an error here: one rank on the CPU would hang the others
        torch.cuda.set_device(choose_device(f"cuda:{os.environ['LOCAL_RANK']}"))
    if not distributed.is_initialized():
        distributed.init_process_group("nccl" if on_gpu else "gloo")
    return _run_logged(config, path)


def _run_logged(config: Mapping[str, Any], path: Path) -> float:
    path = ranks.run_on_rank_zero(lambda: path)
    with _open_job_log(path / "train.log"):
        return run_job(config, path)


class _LogFile(logging.FileHandler):
    """Drops its lines on a full disk. The next write of a result reports that error."""

    def handleError(self, record: logging.LogRecord) -> None:
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)

    def close(self) -> None:
        with suppress(OSError):
            super().close()


@contextmanager
def _open_job_log(path: Path) -> Iterator[None]:
    """Send rank zero's messages to the console and the log file, and any rank's failure to the file."""
    console, file = logging.StreamHandler(sys.stdout), _LogFile(path, encoding="utf-8")
    console.addFilter(lambda record: record.levelno >= logging.INFO and not record.exc_info)
    file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    package = logging.getLogger("denoise")
    previous = package.handlers, package.propagate
    package.handlers, package.propagate = [console, file], False
    try:
        with (
            use_log_level(logging.DEBUG if ranks.is_rank_zero() else logging.ERROR, package.name),
            _log_failure(path.parent),
        ):
            yield
    finally:
        package.handlers, package.propagate = previous
        file.close()


@contextmanager
def _log_failure(directory: Path) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        log.info("\nStopped in %s. To resume, repeat the command with its `run_dir`.", directory)
        raise
    except Exception:
        log.exception("The job failed")
        raise
