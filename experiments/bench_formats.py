"""Reading and writing each format, beside the library that owns it.

python experiments/bench_formats.py [ROWS ...]

Each format has two rows. The first times its reader and writer. The second adds the inference that `clean`
runs for every format and the libraries do not: the time axis, column classification, masking and angles.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
import numpy as np
import obspy
import pandas as pd
import scipy.io
import xarray as xr
from bench_timing import Row, Work, measure_rate
from scipy.io import wavfile

from denoise.runtime.files import atomic_path
from denoise.series.io.formats.registry import detect_format
from denoise.series.io.options import ReadOptions
from denoise.series.io.recording import find_single_source, open_source
from denoise.series.io.table import Contents

RATE = 100


def _make_frame(count: int) -> pd.DataFrame:
    times = np.arange(count) / RATE
    values = np.sin(times[:, None] * [1, 2, 3]) + np.random.default_rng(0).normal(0, 0.1, (count, 3))
    return pd.DataFrame({"time": times} | dict(zip("xyz", values.T, strict=True)))


def _to_arrays(frame: pd.DataFrame) -> dict[str, np.ndarray]:
    return {name: frame[name].to_numpy() for name in frame}


def _to_counts(frame: pd.DataFrame) -> np.ndarray:
    return np.ascontiguousarray(10_000 * frame[["x", "y", "z"]], np.int16)


def _to_stream(frame: pd.DataFrame) -> obspy.Stream:
    headers = [{"channel": f"HH{axis}", "sampling_rate": RATE} for axis in "ZNE"]
    return obspy.Stream(
        list(map(obspy.Trace, _to_counts(frame).T.astype(np.int32, order="C"), headers, strict=True))
    )


def _read_hdf5(path: Path) -> dict[str, np.ndarray]:
    with h5py.File(path) as file:
        return {name: dataset[...] for name, dataset in file.items()}


def _write_hdf5(arrays: dict[str, np.ndarray], path: Path) -> None:
    with h5py.File(path, "w") as file:
        file.update(arrays)


def _read_mat(path: Path) -> dict[str, np.ndarray]:
    return {name: array for name, array in scipy.io.loadmat(path).items() if not name.startswith("__")}


# By suffix: the library, the data as it holds them, its reader and its writer.
LIBRARIES: dict[str, tuple[str, Callable, Callable, Callable]] = {
    "csv": ("pandas", pd.DataFrame, pd.read_csv, lambda data, path: data.to_csv(path, index=False)),
    "parquet": ("pandas", pd.DataFrame, pd.read_parquet, pd.DataFrame.to_parquet),
    "nc": (
        "xarray",
        lambda frame: frame.set_index("time").to_xarray(),
        xr.load_dataset,
        xr.Dataset.to_netcdf,
    ),
    "h5": ("h5py", _to_arrays, _read_hdf5, _write_hdf5),
    "mat": ("SciPy", _to_arrays, _read_mat, lambda data, path: scipy.io.savemat(path, data)),
    "npz": ("NumPy", _to_arrays, lambda path: dict(np.load(path)), lambda data, path: np.savez(path, **data)),
    "npy": ("NumPy", np.ascontiguousarray, np.load, lambda data, path: np.save(path, data)),
    "wav": (
        "SciPy",
        lambda frame: (RATE, _to_counts(frame)),
        wavfile.read,
        lambda data, path: wavfile.write(path, *data),
    ),
    "mseed": ("ObsPy", _to_stream, obspy.read, lambda data, path: data.write(str(path))),
    "sac": (
        "ObsPy",
        lambda frame: _to_stream(frame)[:1],
        obspy.read,
        lambda data, path: data.write(str(path)),
    ),
}


def generate_rows(quick: bool, scratch: Path, counts: tuple[int, ...] = (10_000, 1_000_000)) -> Iterator[Row]:
    for count in (300,) if quick else counts:
        for suffix, (library, convert, _, write) in LIBRARIES.items():
            path = scratch / f"series.{suffix}"
            write(convert(_make_frame(count)), path)
            peer_rate = measure_rate(_prepare_library, count, path)[0]
            for label, prepare in ("read, write", _prepare_format), ("and infer", _prepare_inference):
                yield Row(
                    f"{suffix}, {count} rows: {label}",
                    "rows/s",
                    *measure_rate(prepare, count, path),
                    library,
                    peer_rate,
                )


def _prepare_library(path: Path) -> Work:
    _, _, read, write = LIBRARIES[path.suffix[1:]]

    def work() -> None:
        write(read(path), output := path.with_stem("theirs"))
        with output.open("rb+") as file:  # as denoise does, before renaming an output
            os.fsync(file.fileno())

    return work


def _prepare_format(path: Path) -> Work:
    def read() -> Contents:
        source = find_single_source(path)
        return detect_format(source).read(source, ReadOptions())

    cleaned = [column.to_float64() for column in read().tables[0].columns[-3:]]

    def work() -> None:
        contents = read()
        changes = dict(zip(contents.tables[0].columns[-3:], cleaned, strict=True))
        with atomic_path(path.with_stem("ours")) as partial_path, partial_path.open("wb") as file:
            file.writelines(contents.encode(changes, path.suffix))

    return work


def _prepare_inference(path: Path) -> Work:
    def work() -> None:
        file = open_source(find_single_source(path), ReadOptions())
        file.write(path.with_stem("ours"), [recording.values for recording in file.recordings])

    return work


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        for row in generate_rows(
            False, Path(directory), tuple(map(int, sys.argv[1:])) or (10_000, 1_000_000)
        ):
            print(row, flush=True)
