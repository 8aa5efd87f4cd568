import gzip
import os
import tarfile
from pathlib import Path

import numpy as np
import pytest

from denoise import DenoiseError
from denoise.series.io import sources
from denoise.series.io.options import ReadOptions
from denoise.series.io.recording import find_single_source, open_source, read_recording

REAL = Path(os.environ.get("DENOISE_REAL_DATA", "absent"))
real_data = pytest.mark.skipif(not REAL.is_dir(), reason="DENOISE_REAL_DATA is not a directory")


def format_day(value, satellite="C"):
    rows = (f"{738849600 + i} {satellite} {value} 0 0 0 0 0 0 0 0 00000000\n" for i in range(5))
    return "# End of YAML header\n" + "".join(rows)


@pytest.fixture
def archive(tmp_path):
    with tarfile.open(tmp_path / "day.tgz", "w:gz") as tar:
        for value, (product, satellite) in enumerate(
            [("ACC", "C"), ("ACT", "C"), ("ACT", "D"), ("THR", "C")]
        ):
            (tmp_path / "member").write_text(format_day(value, satellite))
            tar.add(tmp_path / "member", f"day/{product}1B_2023-06-01_{satellite}_04.txt")
    return tmp_path / "day.tgz"


def test_an_archive_member_is_chosen_by_product_and_satellite(archive):
    assert read_recording(archive, product="act1b", satellite="d").values[0, 0] == 2
    assert read_recording(archive, product="ACC1B").values[0, 0] == 0
    with pytest.raises(DenoiseError, match=r"ACC1B and ACT1B. Choose one with --product"):
        read_recording(archive)
    with pytest.raises(DenoiseError, match="by its satellite"):
        read_recording(archive, product="ACT1B")
    with pytest.raises(DenoiseError, match=r"Nothing matches.*ACT1B of satellite D"):
        read_recording(archive, satellite="A")


def test_gzip_is_read_and_refused_if_truncated(tmp_path, archive):
    (tmp_path / "day.gz").write_bytes(gzip.compress(format_day(7).encode()))
    assert read_recording(tmp_path / "day.gz").values[0, 0] == 7
    for path in (tmp_path / "day.gz", archive):
        path.write_bytes(path.read_bytes()[:50])
        with pytest.raises(DenoiseError, match="corrupt or truncated"):
            read_recording(path)


def test_size_limit_applies_to_the_unpacked_size(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_BYTES", 1000)
    (tmp_path / "big.csv.gz").write_bytes(gzip.compress(b"1.5\n" * 1000))
    with pytest.raises(DenoiseError, match="the limit for one file"):
        read_recording(tmp_path / "big.csv.gz")


def test_an_array_keeps_its_shape_type_and_time_column(tmp_path):
    array = np.array([np.arange(50) / 4, np.random.default_rng(0).normal(size=50)], np.float32)
    np.save(tmp_path / "in.npy", array)
    file = open_source(find_single_source(tmp_path / "in.npy"), ReadOptions())
    file.write(tmp_path / "out.npy", [2 * file.recordings[0].values])
    assert file.recordings[0].rate == 4
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), array * np.float32([[1], [2]]), strict=True)


@pytest.mark.parametrize("array", [np.array([{}]), np.zeros((2, 2, 2)), np.ones(4, complex), np.zeros(0)])
def test_invalid_array_is_refused(tmp_path, array):
    np.save(tmp_path / "in.npy", array)
    with pytest.raises(DenoiseError, match=r"in\.npy"):
        read_recording(tmp_path / "in.npy")


@real_data
def test_real_level_1a_and_level_1b_agree_once_their_frames_are_matched():
    raw, filtered = (read_recording(REAL / f"gracefo/ACT1{level}_2023-06-01_C_04.txt") for level in "AB")
    assert (raw.rate, filtered.rate) == (pytest.approx(10, rel=1e-3), 1)
    np.testing.assert_allclose(filtered.values[:10].mean(0), raw.values.mean(0)[[2, 0, 1]], atol=2e-9)


@real_data
def test_real_level_1a_output_keeps_every_field(tmp_path):
    path = REAL / "gracefo/ACC1A_2023-06-03_C_04.txt"
    file = open_source(find_single_source(path), ReadOptions())
    file.write(tmp_path / "out.csv", [file.recordings[0].values])
    before = np.loadtxt(path, str, skiprows=328)
    after = np.loadtxt(tmp_path / "out.csv", str, delimiter=",", skiprows=1)
    np.testing.assert_array_equal(after[:, :6], before[:, :6])
    np.testing.assert_array_equal(after[:, 6:-1].astype(float), before[:, 6:].astype(float))


@real_data
@pytest.mark.parametrize(
    ("name", "message"),
    [("ACT1B_2024-04-01_D", "no data rows"), ("THR1B_2023-06-01_C", "not a row of accel")],
)
def test_real_files_with_no_accelerations_are_refused(name, message):
    with pytest.raises(DenoiseError, match=message):
        read_recording(REAL / f"gracefo/{name}_04.txt")


@real_data
@pytest.mark.parametrize(("separator", "mark"), [",.", ";.", ";,", "\t.", "\t,"])
def test_real_phyphox_export_reads_alike_in_each_of_the_apps_formats(tmp_path, separator, mark):
    path = REAL / "phone/phyphox_comma_linear.csv"
    (tmp_path / "in.csv").write_text(path.read_text().replace(",", separator).replace(".", mark))
    recording = read_recording(tmp_path / "in.csv")
    np.testing.assert_array_equal(recording.values, np.loadtxt(path, delimiter=",", skiprows=1)[:, 1:4])
    assert "Absolute acceleration (m/s^2) is recomputed" in " ".join(recording.notes)
    assert (recording.rate, len(recording.get_segments(0))) == (pytest.approx(100.7, abs=0.1), 1)
