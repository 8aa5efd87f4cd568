"""Each format's output differs only in its channels, which these tests reverse in time."""

import gzip
import struct
import zipfile

import h5py
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import wavfile

from denoise import DenoiseError
from denoise.series.io.options import ReadOptions
from denoise.series.io.recording import find_single_source, open_data, open_source

TIMES = np.arange(300) / 50
XYZ = np.sin(TIMES[:, None] * [1, 2, 3]) + np.random.default_rng(0).normal(0, 0.1, (300, 3))
X = XYZ[:, 0]
COUNTS = np.rint(1000 * X).astype(np.int32)
DATES = pd.date_range("2024-01-31", periods=300, freq="20ms", name="when")


def reverse_values(recordings):
    """New values within the range of the old, so that integers can hold them."""
    return [each.values[::-1] for each in recordings]


def reverse_channels(path, **options):
    """The channels and rate of each recording, and the output with each channel reversed in time."""
    file = open_source(find_single_source(path), ReadOptions(**options))
    output = path.with_name(f"out{path.suffix}")
    file.write(output, reverse_values(file.recordings))
    return [(each.channels, each.rate and round(each.rate, 6)) for each in file.recordings], output


def reverse_object(data, **options):
    opened = open_data(data, "in", ReadOptions(**options))
    assert opened.recordings[0].rate == pytest.approx(50)
    result = opened.rebuild(reverse_values(opened.recordings))
    assert type(result) is type(data)
    return result


def make_frame():
    columns = {"x": X.astype(np.float32), "n": pd.array(COUNTS, "Int32"), "id": 7, "site": "a", "ok": X > 0}
    result = pd.DataFrame(columns, DATES.tz_localize("Europe/Paris")).astype({"site": "category"})
    result.attrs["unit"] = "g"
    return result


def test_a_frame_keeps_its_index_text_and_types():
    data = make_frame()
    expected = data.assign(x=data.x.array[::-1], n=pd.array(COUNTS[::-1], "Float64"))
    pd.testing.assert_frame_equal(result := reverse_object(data), expected)
    pd.testing.assert_frame_equal(data, make_frame())
    assert result.attrs == {"unit": "g"}


@pytest.mark.parametrize("index", [DATES, DATES - DATES[0], pd.Index(TIMES), DATES.to_period("20ms")])
@pytest.mark.parametrize("name", [None, 0, "x"])
def test_a_series_takes_its_rate_from_its_index(index, name):
    pd.testing.assert_series_equal(
        reverse_object(pd.Series(X, index, name=name)), pd.Series(X[::-1], index, name=name)
    )


def test_duplicate_frame_columns_are_selected_by_index():
    data = pd.DataFrame(XYZ, DATES, ["a", "a", "a"])
    np.testing.assert_array_equal(reverse_object(data), XYZ[::-1])
    np.testing.assert_array_equal(reverse_object(data, columns=(1,)), np.c_[X, XYZ[::-1, 1], XYZ[:, 2]])


def test_parquet_keeps_its_schema_metadata_and_compression(tmp_path):
    make_frame().to_parquet(tmp_path / "in.parquet", compression="zstd")
    found, output = reverse_channels(tmp_path / "in.parquet")
    assert found == [(["x", "n"], 50)]
    expected = make_frame().assign(x=np.float32(X[::-1]), n=np.float64(COUNTS[::-1]))
    pd.testing.assert_frame_equal(result := pd.read_parquet(output), expected, check_freq=False)
    assert result.attrs == {"unit": "g"}
    assert pq.read_metadata(output).row_group(0).column(0).compression == "ZSTD"


def make_dataset():
    import xarray as xr

    flags = ("when", COUNTS % 50, {"flag_masks": [1, 2]})
    variables = {"acc": (("axis", "when"), XYZ.T, {"units": "g"}), "x": ("when", X), "bits": flags}
    coordinates = {"when": DATES, "axis": list("xyz"), "lat": ("when", XYZ[:, 1])}
    return xr.Dataset(variables | {"spectrum": ("f", np.tile(X, 2))}, coordinates, {"title": "A test"})


def reverse_dataset(data):
    return data.assign({name: data[name].copy(data=data[name].values[..., ::-1]) for name in ("acc", "x")})


def test_xarray_objects_keep_their_coordinates_and_attributes():
    assert reverse_object(make_dataset()).identical(reverse_dataset(make_dataset()))
    assert reverse_object(make_dataset().acc).identical(reverse_dataset(make_dataset()).acc)


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_netcdf_keeps_its_packing_fill_values_and_other_variables(tmp_path, kind):
    import xarray as xr

    data = make_dataset()
    data["x"] = data.x.where(abs(TIMES - 2.99) > 0.04)
    packed = {"dtype": "int16", "scale_factor": 1e-3, "add_offset": 1.0, "_FillValue": -5}
    data.to_netcdf(tmp_path / "in.nc", format=kind, encoding={"x": packed})
    found, output = reverse_channels(tmp_path / "in.nc")
    assert found == [(["acc 1 (g)", "acc 2 (g)", "acc 3 (g)", "x"], 50)]
    result = xr.load_dataset(output)
    assert result.identical(reverse_dataset(xr.load_dataset(tmp_path / "in.nc")))
    assert (result.x.encoding["dtype"], output.read_bytes()[:3]) == (
        "int16",
        (tmp_path / "in.nc").read_bytes()[:3],
    )


def test_hdf5_groups_use_their_own_times(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset("imu/acc", data=XYZ, compression="gzip").attrs["note"] = "kept"
        file["imu/t"], file["calibration"], file["name"] = TIMES, XYZ[:3], "run 1"
        file["slow/counts"] = COUNTS[:100]
        file["slow"].attrs["sampling_rate"] = 5
        file["log"] = np.rec.fromarrays([TIMES[:200] * 2, X[:200], np.full(200, b"a")], names="time,v,tag")
    found, output = reverse_channels(tmp_path / "in.h5")
    assert found == [(["imu/acc 1", "imu/acc 2", "imu/acc 3"], 50), (["log/v"], 25), (["slow/counts"], 5)]
    with h5py.File(output) as file:
        np.testing.assert_array_equal(file["imu/acc"], XYZ[::-1])
        np.testing.assert_array_equal(file["slow/counts"], COUNTS[99::-1], strict=True)
        np.testing.assert_array_equal(file["log"]["v"], X[199::-1])
        np.testing.assert_array_equal(file["calibration"], XYZ[:3])
        assert (file["imu/acc"].compression, file["imu/acc"].attrs["note"]) == ("gzip", "kept")
    assert reverse_channels(tmp_path / "in.h5", columns=("counts",))[0] == [(["slow/counts"], 5)]


def test_npz_keeps_its_other_members_and_never_loads_a_pickle(tmp_path):
    np.savez_compressed(tmp_path / "in.npz", x=XYZ.T, fs=50, psd=X[:99] ** 2, extra=np.array({"a": 1}))
    found, output = reverse_channels(tmp_path / "in.npz")
    assert found == [(["x 1", "x 2", "x 3"], 50)]
    with (
        np.load(output) as result,
        zipfile.ZipFile(output) as new,
        zipfile.ZipFile(tmp_path / "in.npz") as old,
    ):
        np.testing.assert_array_equal(result["x"], XYZ[::-1].T)
        assert all(new.read(name) == old.read(name) for name in ("fs.npy", "psd.npy", "extra.npy"))
        assert new.getinfo("x.npy").compress_type == zipfile.ZIP_DEFLATED


def test_mat_keeps_its_structs_text_and_complex_numbers(tmp_path):
    content = {"run": {"t": TIMES, "x": X[:, None], "ok": True, "site": "Pisa"}, "z": X * 1j, "y": COUNTS}
    scipy.io.savemat(tmp_path / "in.mat", content, do_compression=True)
    found, output = reverse_channels(tmp_path / "in.mat")
    assert found == [(["run/x", "y"], 50)]
    result = scipy.io.loadmat(output)
    np.testing.assert_array_equal(result["run"]["x"].item(), X[::-1, None])
    np.testing.assert_array_equal([result["y"][0], result["z"][0]], [COUNTS[::-1], X * 1j])
    assert result["run"]["site"].item() == "Pisa"
    assert scipy.io.loadmat(output, mat_dtype=True, variable_names="run")["run"]["ok"].item().dtype == bool


@pytest.mark.parametrize("samples", [np.int16(XYZ * 9000), np.uint8(X * 80 + 128), np.float32(XYZ)])
def test_wav_keeps_its_sample_type(tmp_path, samples):
    wavfile.write(tmp_path / "in.wav", 50, samples)
    rate, result = wavfile.read(reverse_channels(tmp_path / "in.wav")[1])
    np.testing.assert_array_equal(result, samples[::-1], strict=True)
    with pytest.raises(DenoiseError, match="sampled at 50 Hz, not 100"):
        reverse_channels(tmp_path / "in.wav", rate=2 * rate)


def test_wav_keeps_24_bits_and_its_tags(tmp_path):
    def encode_wav(counts):
        samples = b"".join(int(count).to_bytes(3, "little", signed=True) for count in counts)
        chunks = {b"fmt ": struct.pack("<HHIIHH", 1, 1, 50, 150, 3, 24), b"bext": b"abc", b"data": samples}
        chunks[b"LIST"] = b"INFO"
        body = b"".join(
            name + struct.pack("<I", len(each)) + each + b"\0" * (len(each) % 2)
            for name, each in chunks.items()
        )
        return b"RIFF" + struct.pack("<I", len(body) + 4) + b"WAVE" + body

    (tmp_path / "in.wav").write_bytes(encode_wav(COUNTS * 999))
    assert reverse_channels(tmp_path / "in.wav")[1].read_bytes() == encode_wav(COUNTS[::-1] * 999)


def make_trace(channel="BHZ", values=COUNTS, rate=50, start=0):
    import obspy

    stats = {"network": "XX", "station": "PISA", "channel": channel, "sampling_rate": rate}
    return obspy.Trace(values.copy(), stats | {"starttime": obspy.UTCDateTime(2024, 1, 31) + start})


@pytest.mark.parametrize("kind", ["MSEED", "SAC", "SLIST", "TSPAIR"])
def test_a_seismic_file_is_one_channel_with_its_header(tmp_path, kind):
    import obspy

    make_trace().write(str(tmp_path / "in.BHZ"), kind)
    found, output = reverse_channels(tmp_path / "in.BHZ")
    (before,), (after,) = obspy.read(tmp_path / "in.BHZ"), obspy.read(output)
    assert found == [(["XX.PISA..BHZ"], 50)]
    np.testing.assert_array_equal(after.data, before.data[::-1], strict=True)
    assert (after.id, after.stats.starttime, after.stats._format) == (before.id, before.stats.starttime, kind)


def test_a_stream_is_cleaned_across_its_gaps_and_rates():
    import obspy

    stream = obspy.Stream(
        [
            make_trace(),
            make_trace("LHZ", X, 1),
            make_trace(start=60),
            make_trace("BHN"),
            make_trace("BHN", start=60),
        ]
    )
    opened = open_data(stream, "in", ReadOptions())
    assert [
        (len(each.channels), len(each.get_segments(0)), round(each.rate)) for each in opened.recordings
    ] == [
        (2, 2, 50),
        (1, 1, 1),
    ]
    for before, after in zip(stream, reverse_object(stream), strict=True):
        np.testing.assert_array_equal(after.data, before.data[::-1].astype(float), strict=True)
        assert after.stats == before.stats
    np.testing.assert_array_equal(reverse_object(make_trace()).data, COUNTS[::-1])


def test_gwpy_and_pycbc_series_keep_their_start_and_unit():
    from gwpy.timeseries import TimeSeries
    from pycbc import types

    series = TimeSeries(X, "m", t0=1e9, sample_rate=50, name="arm", channel="X1:ARM")
    result = reverse_object(series)
    assert (result.unit, result.t0, result.name, result.channel) == (
        series.unit,
        series.t0,
        "arm",
        series.channel,
    )
    np.testing.assert_array_equal([series.value, result.value], [X, X[::-1]])
    result = reverse_object(types.TimeSeries(np.float32(X), 0.02, 1e9))
    assert (result.start_time, result.delta_t) == (1e9, 0.02)
    np.testing.assert_array_equal(result.numpy(), np.float32(X[::-1]), strict=True)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.xls", b"\xd0\xcf\x11\xe0" + X.tobytes(), r"save it as \.xlsx.*reads npy, npz, xlsx, Parquet"),
        ("in.csv", "time,x\n0,1.5\n".encode("utf-16"), "--encoding"),
        ("in.csv", gzip.compress(b"1.5\n" * 99), "gzipped"),
        ("in.json", b'{"x": [1.5, 2.5]}', "JSON"),
        ("in.bin", X.tobytes(), "a binary file of an unknown kind"),
        ("in.gwf", b"IGWD\0\x08", "`denoise scan`.*`denoise recover`"),
    ],
    ids=range(6),
)
def test_unsupported_format_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DenoiseError, match=message):
        reverse_channels(tmp_path / name)


@pytest.mark.parametrize("dataset_path", ["strain/Strain", "H1/1238166018", "L1:GWOSC-4KHZ_R1_STRAIN"])
def test_strain_error_names_scan_and_recover(tmp_path, dataset_path):
    with h5py.File(tmp_path / "in.hdf5", "w") as file:
        file[dataset_path] = X * 1e-21
    with pytest.raises(DenoiseError, match=r"`denoise scan`.*`denoise recover`"):
        reverse_channels(tmp_path / "in.hdf5")


WRITERS = {
    "in.npy": lambda path: np.save(path, XYZ),
    "in.npz": lambda path: np.savez(path, x=X),
    "in.mat": lambda path: scipy.io.savemat(path, {"x": X}),
    "in.wav": lambda path: wavfile.write(path, 50, X),
    "in.parquet": lambda path: make_frame().to_parquet(path),
    "in.h5": lambda path: make_dataset().to_netcdf(path),
    "in.sac": lambda path: make_trace().write(str(path)),
}


@pytest.mark.parametrize("name", WRITERS)
@given(fraction=st.floats(0, 1))
def test_truncated_file_is_read_or_refused(tmp_path_factory, name, fraction):
    whole = tmp_path_factory.getbasetemp() / name
    if not whole.exists():
        WRITERS[name](whole)
    cut = whole.with_stem("cut")
    cut.write_bytes(whole.read_bytes()[: int(fraction * whole.stat().st_size)])
    try:
        reverse_channels(cut)
    except DenoiseError as error:
        assert cut.name in str(error)  # noqa: PT017


def test_mat_keeps_opaque_objects_and_the_subsystem_offset(tmp_path):
    def encode_element(kind, body):
        return struct.pack("<II", kind, len(body)) + body + bytes(-len(body) % 8)

    scipy.io.savemat(tmp_path / "in.mat", {"x": COUNTS})
    content = (tmp_path / "in.mat").read_bytes()
    inside = content[128:]
    flags = encode_element(6, struct.pack("<II", 17, 0))
    objects = [
        encode_element(
            14,
            flags
            + encode_element(1, name)
            + encode_element(1, b"MCOS")
            + encode_element(1, b"string")
            + inside,
        )
        for name in (b"first", b"second")
    ]
    pointer = struct.pack("<Q", len(content) + len(objects[0]))
    (tmp_path / "in.mat").write_bytes(content[:116] + pointer + content[124:] + b"".join(objects))

    result = reverse_channels(tmp_path / "in.mat")[1].read_bytes()

    assert result.endswith(b"".join(objects))
    assert len(result) > len(content) + sum(map(len, objects))
    assert result[struct.unpack_from("<Q", result, 116)[0] :] == objects[1]
