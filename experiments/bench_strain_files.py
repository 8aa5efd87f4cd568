"""The speed of reading long strain in each format, compared with the faster of GWpy and PyCBC.

python experiments/bench_strain_files.py [--quick]
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import typer
from bench_timing import Row, Work, measure_rate, run_in_subprocess
from simulated_strain import GPS_START

from denoise.mergers.io.catalogue import find_strain

RATE_HZ, CHANNEL, READ_SECONDS = 4096, "H1:GWOSC-4KHZ_R1_STRAIN", 256
PEERS = {"hdf5": ["GWpy"], "gwf": ["GWpy", "PyCBC"], "txt": ["PyCBC"]}
"""PyCBC cannot read GWpy's HDF5, and is much the faster for text."""
TEXT_SECONDS = 512
"""Text is slow to write, and its reading time is linear in its length, so it is timed on less data."""


def generate_rows(quick: bool, scratch: Path) -> Iterator[Row]:
    for suffix, peers in PEERS.items():
        for seconds in (4,) if quick else (32, TEXT_SECONDS if suffix == "txt" else 4096):
            path = scratch / f"H1-{GPS_START}-{seconds}.{suffix}"
            run_in_subprocess(_write_strain, path, seconds)
            peer_rate, peer = max(
                (measure_rate(_prepare_peer, seconds, name, path)[0], name) for name in peers
            )
            yield Row(
                f"Reading {seconds} s of strain, {suffix}",
                "× real",
                *measure_rate(_prepare_denoise, seconds, path),
                peer,
                peer_rate,
            )


def _write_strain(path: Path, seconds: int) -> None:
    from gwpy.timeseries import TimeSeries

    noise = 1e-21 * np.random.default_rng(seconds).standard_normal(seconds * RATE_HZ)
    TimeSeries(noise, t0=GPS_START, sample_rate=RATE_HZ, name=CHANNEL, channel=CHANNEL).write(str(path))


def _prepare_denoise(path: Path) -> Work:
    def work() -> None:
        path.touch()  # invalidates the cache of decoded samples
        index = find_strain(path)
        for start, end in index.spans("H1"):
            for begin in np.arange(start, end, READ_SECONDS):
                index.read("H1", begin, min(begin + READ_SECONDS, end))

    return work


def _prepare_peer(name: str, path: Path) -> Work:
    from gwpy.timeseries import TimeSeries
    from pycbc.frame import read_frame
    from pycbc.types import load_timeseries

    if name == "GWpy":
        return partial(TimeSeries.read, str(path), CHANNEL)
    return (
        partial(read_frame, str(path), CHANNEL)
        if path.suffix == ".gwf"
        else partial(load_timeseries, str(path))
    )


def main(quick: bool = False) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for row in generate_rows(quick, Path(scratch)):
            print(row, flush=True)


if __name__ == "__main__":
    typer.run(main)
