"""Whole commands, from the shell's side: start-up, reading and reports included."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench_inputs import write_g2net_inputs, write_gwosc_inputs, write_series_input
from bench_timing import Row, Work, measure_rate


def generate_rows(quick: bool, scratch: Path) -> Iterator[Row]:
    help_rate, torch_rate = (
        measure_rate(python_command, 1, *words)[0]
        for words in (("-m", "denoise", "--help"), ("-c", "import torch"))
    )
    yield Row("denoise --help", "calls/s", help_rate, 0, "import torch", torch_rate)
    for name, words in _commands(quick, scratch):
        rate, megabytes = measure_rate(python_command, 1, "-m", "denoise", *words)
        yield Row(f"denoise {name}", "seconds", 1 / rate, megabytes)


def _commands(quick: bool, scratch: Path) -> Iterator[tuple[str, list[object]]]:
    table = "-o", scratch / "out.csv"
    for count in (8,) if quick else (1000, 10_000):
        yield f"predict, {count} files", ["predict", write_g2net_inputs(scratch, count), *table]
        yield (
            f"evaluate, {count} files",
            ["evaluate", write_g2net_inputs(scratch, count), "-o", scratch / "scored"],
        )
    for seconds in () if quick else (32, 400, 4096):
        yield f"scan, {seconds} s", ["scan", *write_gwosc_inputs(scratch, seconds), "-o", scratch / "found"]
    for count in () if quick else (15_000, 150_000):
        for method in "auto", "classical":
            yield (
                f"clean, {method}, {count} rows",
                ["clean", write_series_input(scratch, count), *table, "--method", method],
            )


def python_command(*words: object) -> Work:
    return partial(subprocess.run, [sys.executable, *map(str, words)], check=True, capture_output=True)
