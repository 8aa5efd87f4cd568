"""Full disks and decompression bombs."""

import gzip
import struct
import subprocess
import sys
import tarfile
import zipfile
import zlib

import h5py
import netCDF4
import numpy as np
import obspy
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import soundfile
from full_disk import limit_file_size, read_tree

from denoise import DenoiseError
from denoise.series.io.options import ReadOptions
from denoise.series.io.recording import find_single_source, open_source

X = np.random.default_rng(0).normal(size=3000).round(1)  # compresses better than its cleaned version


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=X, chunks=(500,), compression="gzip")


def write_netcdf(path):
    with netCDF4.Dataset(path, "w") as file:
        file.createVariable("x", "f8", file.createDimension("time", len(X)), zlib=True)[:] = X


WRITERS = {
    "h5": write_hdf5,
    "nc": write_netcdf,
    "mseed": lambda path: obspy.Trace(X).write(path),
    "sac": lambda path: obspy.Trace(X).write(path),
    "mat": lambda path: scipy.io.savemat(path, {"x": X}),
    "wav": lambda path: soundfile.write(path, X / 9, 50),
    "npy": lambda path: np.save(path, X),
    "npz": lambda path: np.savez(path, x=X),
    "parquet": pd.DataFrame({"x": X}).to_parquet,
    "xlsx": pd.DataFrame({"x": X[:300]}).to_excel,
    "csv": pd.DataFrame({"x": X}).to_csv,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_full_disk_is_an_error_and_keeps_the_previous_output(tmp_path, suffix):
    WRITERS[suffix](str(tmp_path / f"in.{suffix}"))
    file = open_source(find_single_source(tmp_path / f"in.{suffix}"), ReadOptions())
    values = file.recordings[0].values
    cleaned = [values / 2 + np.random.default_rng(1).normal(0, 0.01, values.shape)]
    file.write(output := tmp_path / f"out.{suffix}", cleaned)
    before = read_tree(tmp_path)
    for size in (output.stat().st_size // 2, output.stat().st_size - 1):
        with pytest.raises(DenoiseError, match="Cannot write"), limit_file_size(size):
            file.write(output, cleaned)
        assert read_tree(tmp_path) == before


LIMIT_BYTES, BOMB_BYTES = 2**24, 2**27
"""The test lowers the limit, so that bombs that exceed the memory cap are quick to make."""
READ_UNDER_CAP = f"""
import resource, sys
import netCDF4
from denoise import DenoiseError
from denoise.series.io import recording, sources
from denoise.series.io.formats import excel, hdf5, matlab, netcdf, numpy_files, parquet

sources.MAX_BYTES = {LIMIT_BYTES}
size = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize() + {BOMB_BYTES // 2}
resource.setrlimit(resource.RLIMIT_DATA, (size, size))
for path in sys.argv[1:]:
    try:
        recording.read_recording(path)
    except DenoiseError as error:
        print(error)
"""


def write_bombs(directory):
    count, block = BOMB_BYTES // 8, bytes(2**20)
    for name, cells, repeats in [
        ("numbers", np.zeros(2**18), 64),
        ("text", pa.DictionaryArray.from_arrays([0] * 4096, ["a" * 2**16]), 1),
    ]:
        table = pa.table({"x": cells})
        with pq.ParquetWriter(directory / f"{name}.parquet", table.schema, store_schema=False) as writer:
            for _ in range(repeats):
                writer.write_table(table)
    text = pa.DictionaryArray.from_arrays([0] * 4096, ["a" * 2**16])
    nested = pa.StructArray.from_arrays([pa.ListArray.from_arrays(range(4097), text)], ["items"])
    pq.write_table(pa.table({"x": nested}), directory / "nested.parquet", store_schema=False)
    fixed = pa.table({"x": pa.array([bytes(2**12)] * 1024, pa.binary(2**12))})
    pq.write_table(pa.concat_tables([fixed] * 32), directory / "fixed.parquet")
    scipy.io.savemat(path := directory / "in.mat", {"x": 0.0})
    header = struct.pack("<12I", 6, 8, 6, 0, 5, 8, count, 1, 0x10001, ord("x"), 9, BOMB_BYTES)
    body = zlib.compress(struct.pack("<II", 14, len(header) + BOMB_BYTES) + header + bytes(BOMB_BYTES), 1)
    path.write_bytes(path.read_bytes()[:128] + struct.pack("<II", 15, len(body)) + body)
    with zipfile.ZipFile(directory / "in.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("x.npy", bytes(BOMB_BYTES))
    (directory / "in.xlsx").write_bytes((directory / "in.npz").read_bytes().replace(b"x.npy", b"xl/s1"))
    with h5py.File(directory / "in.h5", "w") as file:
        file.create_dataset("x", (count,), "f8", compression="gzip")
    with netCDF4.Dataset(directory / "in.nc", "w") as file:
        file.createVariable("x", "f8", file.createDimension("time", count), zlib=True)
    member = tarfile.TarInfo("ACC1A_2023-06-03_C_04.txt")
    member.size = BOMB_BYTES
    (directory / "in.tgz").write_bytes(gzip.compress(member.tobuf()) + gzip.compress(block) * 129)
    (directory / "in.csv.gz").write_bytes(gzip.compress(b"1.5\n" * 2**18) * 128)


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA and /proc")
def test_decompression_bombs_are_refused_under_a_memory_cap(tmp_path):
    write_bombs(tmp_path)
    paths = sorted(tmp_path.iterdir())
    result = subprocess.run([sys.executable, "-c", READ_UNDER_CAP, *paths], capture_output=True, text=True)
    assert result.stdout.count("larger than 16 MB unpacked") == len(paths) == 11, (
        result.stdout + result.stderr
    )
