"""Formats are read and written with their conventions. Each test writes its channels reversed in time."""

import io
import pickle
import struct
import zipfile
from decimal import Decimal

import h5py
import netCDF4
import numpy as np
import obspy
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.io.wavfile
import scipy.sparse
import soundfile
from openpyxl.chart import LineChart, Reference

from denoise import DenoiseError
from denoise.series.io.options import ReadOptions
from denoise.series.io.recording import find_single_source, open_source

TIMES = np.arange(300) / 50
X = np.sin(TIMES) + np.random.default_rng(0).normal(0, 0.1, 300)


def reverse_file(path, **options):
    """Return the first recording and the path of the output."""
    file = open_source(find_single_source(path), ReadOptions(**options))
    file.write(output := path.with_stem("out"), [each.values[::-1] for each in file.recordings])
    return file.recordings[0], output


def write_netcdf(path, values, **attributes):
    with netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC") as file:
        variable = file.createVariable("x", values.dtype, file.createDimension("time", len(values)))
        variable[:] = values
        variable.setncatts(attributes)
    return path


def test_netcdf_unsigned(tmp_path):
    counts = np.uint16(32768 + 9000 * X)
    path = write_netcdf(tmp_path / "in.nc", counts.view(np.int16), _Unsigned="true", scale_factor=0.5)
    recording, output = reverse_file(path)
    np.testing.assert_array_equal(recording.values[:, 0], counts / 2)
    with netCDF4.Dataset(output) as file:
        np.testing.assert_array_equal(file["x"][:], counts[::-1] / 2)


@pytest.mark.parametrize("limits", [{"valid_range": [0.0, 9.0]}, {"valid_min": 0.0}])
def test_cleaned_netcdf_floats_stay_in_the_valid_range(tmp_path, limits):
    path = write_netcdf(tmp_path / "in.nc", np.float32(abs(X)), **limits)
    file = open_source(find_single_source(path), ReadOptions())
    file.write(tmp_path / "out.nc", [file.recordings[0].values - 0.2])
    with netCDF4.Dataset(tmp_path / "out.nc") as output:
        expected = np.maximum(abs(X) - 0.2, abs(X).min())
        np.testing.assert_allclose(output["x"][:].filled(np.nan), expected, atol=1e-6)


@pytest.mark.parametrize("limits", [{"valid_range": [-1.0, 1.0]}, {"valid_min": -1.0, "valid_max": 1.0}])
def test_netcdf_samples_outside_the_valid_range_stay(tmp_path, limits):
    recording, output = reverse_file(write_netcdf(tmp_path / "in.nc", X, **limits))
    np.testing.assert_array_equal(np.isnan(recording.values[:, 0]), abs(X) > 1)
    file = open_source(find_single_source(tmp_path / "in.nc"), ReadOptions())
    file.write(output, [recording.values / 2])
    with netCDF4.Dataset(output) as result:
        np.testing.assert_array_equal(result["x"][:].data, np.where(abs(X) > 1, X, X / 2))


def test_netcdf4_output_has_no_reserved_space(tmp_path):
    with netCDF4.Dataset(tmp_path / "in.nc", "w") as file:
        file.createVariable("x", "f8", file.createDimension("time", 6000), zlib=True)[:] = np.tile(X, 20)
    assert reverse_file(tmp_path / "in.nc")[1].stat().st_size < 2 * (tmp_path / "in.nc").stat().st_size


def test_pandas_fixed_layout(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        group = file.create_group("df")
        group.attrs["pandas_type"] = np.bytes_("frame")
        group["axis0"] = group["block0_items"] = np.array([b"acc", b"time"])
        group["axis1"], group["block0_values"] = np.arange(300), np.c_[X, TIMES + X / 1000]
    recording, output = reverse_file(tmp_path / "in.h5")
    assert (recording.channels, recording.rate) == (["df/acc"], pytest.approx(50, rel=1e-3))
    with h5py.File(output) as file:
        np.testing.assert_array_equal(file["df/block0_values"], np.c_[X[::-1], TIMES + X / 1000])


def test_pandas_table_layout(tmp_path):
    rows = np.rec.fromarrays([np.arange(300) * 20_000, X], names="index,acc")
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["df/table"], file["df/_i_table/acc/sorted"] = rows, np.tile(X, 9)
        file["df"].attrs["pandas_type"] = np.bytes_("frame_table")
        file["df/table"].attrs["index_kind"] = np.bytes_("datetime64[us]")
        file["df/table"].attrs["acc_kind"] = np.bytes_(pickle.dumps(["acc"], 0))
    recording, output = reverse_file(tmp_path / "in.h5")
    assert (recording.channels, recording.rate) == (["df/acc"], pytest.approx(50))
    with h5py.File(output) as file:
        assert file["df/table"][...].tolist() == list(zip(rows["index"], X[::-1], strict=True))
        assert file["df/_i_table/acc"].attrs["DIRTY"] == 1


def test_pytables_boolean_field(tmp_path):
    rows = np.rec.fromarrays([X, np.uint8(TIMES > 3)], names="acc,ok")
    record = h5py.h5t.create(h5py.h5t.COMPOUND, 9)
    record.insert(b"acc", 0, h5py.h5t.IEEE_F64LE)
    record.insert(b"ok", 8, h5py.h5t.STD_B8LE)
    with h5py.File(tmp_path / "in.h5", "w") as file:
        dataset = h5py.h5d.create(file.id, b"log", record, h5py.h5s.create_simple((300,)))
        dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, rows, record)
    rows["acc"] = X[::-1]
    assert rows.tobytes() in reverse_file(tmp_path / "in.h5")[1].read_bytes()


def test_unavailable_hdf5_filter_is_named(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        dataset = file.create_dataset(
            "x", (300,), "f8", chunks=(300,), compression=300, allow_unknown_filter=True
        )
        dataset.id.write_direct_chunk((0,), X.tobytes())
    with pytest.raises(DenoiseError, match=r"x uses .*300.*gzip"):
        reverse_file(tmp_path / "in.h5")


def test_mat_73_cells(tmp_path):
    with h5py.File(tmp_path / "in.mat", "w", userblock_size=512) as file:
        file.update({"#refs#/b": X[None], "#refs#/c": -X[None], "fs": [[50.0]]})
        file["trials"] = np.array([[file["#refs#/b"].ref], [file["#refs#/c"].ref]], h5py.ref_dtype)
        file["z"] = np.rec.fromarrays([X, X], names="real,imag")
        file["trials"].attrs["MATLAB_class"], file["z"].attrs["MATLAB_class"] = np.bytes_(["cell", "double"])
    recording, output = reverse_file(tmp_path / "in.mat")
    assert (recording.channels, recording.rate) == (["trials/1", "trials/2"], 50)
    with h5py.File(output) as file:
        np.testing.assert_array_equal([file[cell][0] for cell in file["trials"][:, 0]], [X[::-1], -X[::-1]])


def test_mat_struct_with_complex_and_sparse_fields(tmp_path):
    run = {"fs": 50, "acc": X, "gain": 1 + 2j, "meta": {}, "mix": scipy.sparse.csc_array(np.eye(3))}
    scipy.io.savemat(tmp_path / "in.mat", {"run": run})
    result = scipy.io.loadmat(reverse_file(tmp_path / "in.mat")[1], simplify_cells=True)["run"]
    np.testing.assert_array_equal(result["acc"], X[::-1])
    assert (result["fs"], result["gain"], result["mix"].toarray().tolist()) == (
        50,
        1 + 2j,
        np.eye(3).tolist(),
    )


def test_mat_cells_of_different_lengths_are_all_cleaned(tmp_path):
    scipy.io.savemat(tmp_path / "in.mat", {"trials": np.array([X, X[:200]], object), "psd": X[:99]})
    result = scipy.io.loadmat(reverse_file(tmp_path / "in.mat")[1], simplify_cells=True)
    np.testing.assert_equal([*result["trials"], result["psd"]], [X[::-1], X[199::-1], X[:99]])


def test_mat_version_4(tmp_path):
    scipy.io.savemat(tmp_path / "in.mat", {"fs": 50.0, "acc": X, "site": "Pisa"}, format="4")
    recording, output = reverse_file(tmp_path / "in.mat")
    result = scipy.io.loadmat(output)
    np.testing.assert_array_equal(result["acc"][0], X[::-1])
    assert (recording.rate, result["site"], scipy.io.matlab.matfile_version(output)) == (50, ["Pisa"], (0, 0))


def test_parquet_decimals_keep_their_type(tmp_path):
    cells = [Decimal(f"{value:.4f}") for value in X]
    table = pa.table({"time": TIMES, "acc": pa.array(cells, pa.decimal128(9, 4))})
    pq.write_table(table, tmp_path / "in.parquet")
    result = pq.read_table(reverse_file(tmp_path / "in.parquet")[1])
    assert (result.schema, result["acc"].to_pylist()) == (table.schema, cells[::-1])


@pytest.mark.parametrize(
    "subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"]
)
@pytest.mark.parametrize(("kind", "endian"), [("WAV", "FILE"), ("WAV", "BIG"), ("RF64", "FILE")])
def test_wav_keeps_its_encoding(tmp_path, subtype, kind, endian):
    soundfile.write(tmp_path / "in.wav", np.c_[X, -X] / 2, 50, subtype, endian, kind)
    output = reverse_file(tmp_path / "in.wav")[1]
    np.testing.assert_array_equal(soundfile.read(output)[0], soundfile.read(tmp_path / "in.wav")[0][::-1])
    assert soundfile.info(output).subtype == subtype


@pytest.mark.parametrize("subtype", ["IMA_ADPCM", "MS_ADPCM", "GSM610"])
def test_block_coded_wav_becomes_pcm(tmp_path, subtype):
    soundfile.write(tmp_path / "in.wav", X / 2, 8000, subtype)
    recording, output = reverse_file(tmp_path / "in.wav", missing=())
    np.testing.assert_array_equal(soundfile.read(output, dtype="int16")[0], recording.values[::-1, 0])
    assert "16-bit PCM" in recording.notes[0]


def test_64_bit_integer_wav_gets_a_remedy(tmp_path):
    scipy.io.wavfile.write(tmp_path / "in.wav", 50, np.int64(99 * X))
    with pytest.raises(DenoiseError, match="Save it as int32"):
        reverse_file(tmp_path / "in.wav")


@pytest.mark.parametrize("size", [0, 2**32 - 1])
@pytest.mark.parametrize("offsets", [[4], [4, 40]], ids=["RIFF size", "both sizes"])
def test_streamed_wav_without_sizes(tmp_path, size, offsets):
    soundfile.write(buffer := io.BytesIO(), counts := np.int16(9000 * X), 50, format="WAV")
    content = bytearray(buffer.getvalue())
    for offset in offsets:
        struct.pack_into("<I", content, offset, size)
    (tmp_path / "in.wav").write_bytes(content)
    assert reverse_file(tmp_path / "in.wav")[1].read_bytes() == content[:44] + counts[::-1].tobytes()


def test_hdf5_name_that_is_not_utf8(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file[b"T [\xb0C]"] = X
    with h5py.File(reverse_file(tmp_path / "in.h5")[1]) as file:
        np.testing.assert_array_equal(file[b"T [\xb0C]"], X[::-1])


def test_mseed_keeps_int16(tmp_path):
    obspy.Trace(counts := np.int16(9000 * X)).write(tmp_path / "in.mseed", "MSEED", encoding="INT16")
    (trace,) = obspy.read(reverse_file(tmp_path / "in.mseed")[1])
    assert (trace.stats.mseed.encoding, trace.data.tolist()) == ("INT16", counts[::-1].tolist())


def test_streamed_wav_with_the_header_of_an_empty_file(tmp_path):
    soundfile.write(buffer := io.BytesIO(), np.zeros(0, np.int16), 50, format="WAV")
    (tmp_path / "in.wav").write_bytes(buffer.getvalue() + (counts := np.int16(9000 * X)).tobytes())
    np.testing.assert_array_equal(reverse_file(tmp_path / "in.wav")[0].values[:, 0], counts)


@pytest.mark.parametrize(("rate", "byte_order"), [(128, "<"), (44100, ">")])
def test_sac_keeps_its_header(tmp_path, rate, byte_order):
    path = tmp_path / "in.sac"
    obspy.Trace(np.float32(X), {"sampling_rate": rate}).write(str(path), byteorder=byte_order)
    recording, output = reverse_file(path)
    assert recording.rate == pytest.approx(rate, rel=1e-7)
    assert output.read_bytes()[:224] == path.read_bytes()[:224]  # up to DEPMEN
    np.testing.assert_array_equal(
        np.frombuffer(output.read_bytes()[632:], f"{byte_order}f4"), np.float32(X[::-1])
    )


def read_sample_flags(path):
    """Return the channel, the three flag bytes and the timing quality of each sample, in time order."""
    content, samples = path.read_bytes(), []
    for offset in range(0, len(content), 256):
        record = obspy.io.mseed.util.get_record_information(io.BytesIO(content), offset)
        flags = content[offset + 36 : offset + 39], record["timing_quality"]
        start = round(record["starttime"].timestamp * 50)
        samples += [(record["channel"], start + index, flags) for index in range(record["npts"])]
    return sorted(samples)


def test_miniseed_flags_cover_the_same_samples(tmp_path):
    records = []
    for index in range(12):  # two multiplexed channels, with a gap
        header = {"channel": "ZN"[index % 2], "delta": 0.02, "starttime": index // 2 + 9 * (index > 7)}
        trace = obspy.Trace(np.int32(99 * X[25 * index :][:50] if index < 10 else 99 * X[:50]), header)
        trace.stats.mseed = {"blkt1001": {"timing_quality": 80 + index // 6}}
        trace.write(buffer := io.BytesIO(), "MSEED", reclen=256)
        records.append(bytearray(buffer.getvalue()))
        records[-1][36:39] = [index == 2, 32, 128 * (index in (5, 7))]
    (tmp_path / "in.mseed").write_bytes(b"".join(records))
    recording, output = reverse_file(tmp_path / "in.mseed")
    assert read_sample_flags(output) == read_sample_flags(tmp_path / "in.mseed")
    result = open_source(find_single_source(output), ReadOptions()).recordings[0]
    np.testing.assert_array_equal(result.values, recording.values[::-1])


def test_xlsx_changes_only_the_cleaned_cells(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in [["Run 7"], [], ["time", "acc", "note", "double"]]:
        sheet.append(row)
    for line, (time, value) in enumerate(zip(TIMES, X.round(6), strict=True), 4):
        sheet.append([time, value, "=1+1", f"=2*B{line}"])
        sheet.cell(line, 3).data_type = "s"
    (chart := LineChart()).add_data(Reference(sheet, 2, 3, 2, 303))
    sheet.add_chart(chart)
    book.create_sheet("About").append(["Recorded in Pisa"])
    book.save(tmp_path / "in.xlsx")

    recording, output = reverse_file(tmp_path / "in.xlsx")

    assert (recording.channels, recording.rate) == (["acc"], pytest.approx(50))
    before, after = list(sheet.values), openpyxl.load_workbook(output).active
    rows = [(row[0], value, *row[2:]) for row, value in zip(before[3:], X.round(6)[::-1], strict=True)]
    assert list(after.values) == before[:3] + rows
    assert (after["C4"].data_type, after["D4"].data_type) == ("s", "f")
    with zipfile.ZipFile(tmp_path / "in.xlsx") as old, zipfile.ZipFile(output) as new:
        assert [name for name in old.namelist() if old.read(name) != new.read(name)] == [
            "xl/worksheets/sheet1.xml"
        ]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "mac-roman"])
def test_text_is_read_and_written_in_its_encoding(tmp_path, encoding):
    def format_table(values):
        return "Time (µs),T (°C)\n" + "".join(f"{500 * i},{x}\n" for i, x in enumerate(values))

    (tmp_path / "in.csv").write_bytes(format_table(X).encode(encoding))
    with pytest.raises(DenoiseError, match="--encoding"):
        reverse_file(tmp_path / "in.csv")
    recording, output = reverse_file(tmp_path / "in.csv", encoding=encoding)
    assert (recording.rate, output.read_bytes()) == (
        pytest.approx(2000),
        format_table(X[::-1]).encode(encoding),
    )


@pytest.mark.parametrize(("separator", "end"), [(",", ";\n"), (",", ";\r\n"), ("\t", ";\n"), (" ", ",\n")])
def test_row_terminator_stays(tmp_path, separator, end):
    def format_table(values):
        rows = "".join(f"{t},{x},{-x}\n" for t, x in zip(TIMES, values, strict=True))
        return ("time,x,y" + end + rows.replace("\n", "|")).replace(",", separator).replace("|", end).encode()

    (tmp_path / "in.csv").write_bytes(format_table(X))
    assert reverse_file(tmp_path / "in.csv")[1].read_bytes() == format_table(X[::-1])
