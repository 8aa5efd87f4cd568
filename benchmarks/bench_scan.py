"""Benchmark of `scan`: the cost of a deep background and of injections, and its memory on many files."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
from bench_inputs import write_gwosc_inputs
from bench_timing import Row, Work, measure_rate

from denoise import scan

SLIDE_COUNT = round(365 * 24 / 7)
"""Slides that give one year of background from seven hours of data."""


def generate_rows(quick: bool, scratch: Path) -> Iterator[Row]:
    seconds, injections, copies = (8, 1, 2) if quick else (4096, 200, 6)
    files = write_gwosc_inputs(scratch, seconds)
    baseline = measure_rate(_prepare_scan, seconds, files, {"slides": 0})[0]
    for name, options in [
        ("default slides", {}),
        (f"{SLIDE_COUNT} slides", {"slides": SLIDE_COUNT}),
        (f"{injections} injections", {"slides": 0, "inject": injections}),
    ]:
        measurement = measure_rate(_prepare_scan, seconds, files, options)
        yield Row(f"scan, {seconds} s, {name}", "× real", *measurement, "scan with no slides", baseline)
    copied_files = _write_virtual_copies(files, seconds, copies, scratch / "repeated")
    yield Row(
        f"scan, {copies} files of {seconds} s",
        "× real",
        *measure_rate(_prepare_scan, copies * seconds, copied_files, {}),
    )


def _prepare_scan(files: list[Path], options: dict[str, Any]) -> Work:
    return partial(scan, *files, output=files[0].with_name("found"), **options)


def _write_virtual_copies(files: list[Path], seconds: int, copies: int, directory: Path) -> list[Path]:
    """Write `copies` virtual HDF5 files for each of `files`, with the same samples at consecutive
    GPS times."""
    directory.mkdir(exist_ok=True)
    for source in files:
        with h5py.File(source) as original:
            strain = original["strain/Strain"]
            layout = h5py.VirtualLayout(strain.shape, strain.dtype)
            layout[:] = h5py.VirtualSource(strain)
            for copy in range(copies):
                with h5py.File(directory / f"{source.stem}-{copy}.hdf5", "w") as file:
                    original.copy("meta", file)
                    start = strain.attrs["Xstart"] + copy * (seconds + 1)
                    attributes = dict(strain.attrs) | {"Xstart": start}
                    file.create_virtual_dataset("strain/Strain", layout).attrs.update(attributes)
    return sorted(directory.glob("*.hdf5"))
