"""The benchmark's simulated inputs, each written once into its scratch directory."""

from functools import cache
from pathlib import Path

import numpy as np
from bench_timing import run_in_subprocess
from simulated_grace import write_day
from simulated_strain import write_g2net, write_gwosc


@cache
def write_g2net_inputs(scratch: Path, count: int) -> Path:
    directory = scratch / f"g2net{count}"
    run_in_subprocess(write_g2net, directory, count, count)
    return directory


@cache
def write_gwosc_inputs(scratch: Path, seconds: int) -> list[Path]:
    """H1 and L1 at 4096 Hz, with a glitch a minute and one merger."""
    directory = scratch / f"gwosc{seconds}"
    run_in_subprocess(write_gwosc, directory, seconds, 4096, seconds // 60, 1, seconds)
    return [directory / "H1.hdf5", directory / "L1.hdf5"]


@cache
def write_grace_input(scratch: Path, seconds: int) -> Path:
    return run_in_subprocess(write_day, scratch / f"grace{seconds}", 0, "C", seconds)[0]


def noisy_steps(count: int) -> np.ndarray:
    """A square wave of uneven pace, in white noise."""
    rng = np.random.default_rng(count)
    return np.sign(np.sin(np.cumsum(rng.uniform(0, 0.02, count)))) + rng.normal(0, 0.4, count)


@cache
def write_series_input(scratch: Path, count: int) -> Path:
    path = scratch / f"series{count}.csv"
    np.savetxt(path, np.c_[np.arange(count), noisy_steps(count)], "%.7g", ",", header="time,x", comments="")
    return path
