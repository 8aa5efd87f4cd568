"""Benchmark of `recover` on a merger and on noise, as a command and as a function."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench_commands import python_command
from bench_timing import Row, Work, measure_rate, run_in_subprocess
from simulated_strain import GPS_START, write_gwosc

from denoise import recover


def generate_rows(quick: bool, scratch: Path) -> Iterator[Row]:
    for seconds in (12,) if quick else (32, 4096):
        directory = scratch / f"merger-{seconds}"
        run_in_subprocess(partial(write_gwosc, directory, seconds, mergers=1))
        files = [directory / "H1.hdf5", directory / "L1.hdf5"]
        for name, at in [("a merger", GPS_START + seconds / 2), ("noise", GPS_START + seconds / 4)][quick:]:
            arguments = "-m", "denoise", "recover", *files, "--at", at, "-o", directory / "event"
            rate, megabytes = measure_rate(python_command, 1, *arguments)
            yield Row(f"denoise recover, {seconds} s, {name}", "seconds", 1 / rate, megabytes)
            rate, megabytes = measure_rate(_prepare_recover, 1, files, at)
            yield Row(f"recover(), {seconds} s, {name}", "seconds", 1 / rate, megabytes)


def _prepare_recover(files: list[Path], at: float) -> Work:
    return partial(recover, *files, at=at)
