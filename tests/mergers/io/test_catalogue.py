import gzip
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import h5py
import lalframe
import numpy as np
import pycbc.types
import pytest
from gwpy.timeseries import StateVector, TimeSeries, TimeSeriesDict
from hypothesis import given, settings
from hypothesis import strategies as st
from pycbc.frame import write_frame
from scipy import signal

from denoise import DenoiseError
from denoise.mergers.io import channels
from denoise.mergers.io.catalogue import find_strain
from denoise.mergers.io.strain import CBC_CAT1, CBC_CAT2, DATA, NO_CBC_INJECTION
from experiments.simulated_strain import save_gwosc, simulate_strain

GPS, RATE, SECONDS = 1126259446, 1024, 12
SAMPLES = 1e-21 * np.random.default_rng(0).standard_normal(SECONDS * RATE)


def make_gwpy_series(values=SAMPLES, name="L1:GWOSC-4KHZ_R1_STRAIN", start=GPS, rate=RATE):
    return TimeSeries(values, t0=start, sample_rate=rate, name=name, channel=name)


def make_pycbc_series(values=SAMPLES, start=GPS):
    return pycbc.types.TimeSeries(values, 1 / RATE, epoch=start)


def write_gwosc_text(path):
    header = (
        "Gravitational wave strain for GW150914_R1 for L1 (see http://losc.ligo.org)\n"
        f"This file has {RATE} samples per second\nstarting GPS {GPS} duration {SECONDS}"
    )
    np.savetxt(path, SAMPLES, header=header)


def write_table(path, header, separator, decimal=".", index=False):
    rows = [
        [*([str(n)] * index), f"{GPS + n / RATE:.6f}", f"{value:.16e}"] for n, value in enumerate(SAMPLES)
    ]
    lines = [separator.join(row).replace(".", decimal) for row in rows]
    path.write_text("\r\n".join([header, *lines, "", ""]), encoding="utf-8-sig")


def write_mlgwsc(path):
    with h5py.File(path, "w") as file:
        for name, values in (("H1", -SAMPLES), ("L1", SAMPLES)):
            for second in (0, 5):
                part = values[second * RATE : 5 * RATE if second == 0 else None]
                dataset = file.create_dataset(f"{name}/{GPS + second}", data=part)
                dataset.attrs.update(start_time=float(GPS + second), delta_t=1 / RATE)


WRITERS = {
    "gwosc.hdf5": lambda path: save_gwosc(path, "L1", SAMPLES, RATE, GPS),
    "gwosc.txt": write_gwosc_text,
    "gwpy.hdf5": lambda path: make_gwpy_series().write(path),
    "renamed.h5": lambda path: make_gwpy_series().write(path, path="my/data"),
    "gwpy.gwf": lambda path: make_gwpy_series().write(str(path)),
    "dict.hdf5": lambda path: TimeSeriesDict(
        {"H1:X": make_gwpy_series(-SAMPLES, "H1:X"), "L1:X": make_gwpy_series(SAMPLES, "L1:X")}
    ).write(path),
    "l1.txt": lambda path: make_gwpy_series().write(path),
    "my_L1_v1.csv": lambda path: make_gwpy_series().write(path),
    "L1.hdf": lambda path: make_pycbc_series().save(str(path)),
    "grouped.hdf": lambda path: make_pycbc_series().save(str(path), group="L1"),
    "L1.npy": lambda path: make_pycbc_series().save(str(path)),
    "L1/pycbc.txt": lambda path: make_pycbc_series().save(str(path)),
    "pycbc.gwf": lambda path: write_frame(str(path), "L1:FAKE", make_pycbc_series()),
    "single.gwf": lambda path: write_frame(str(path), "L1:FAKE", make_pycbc_series(SAMPLES.astype("f4"))),
    "challenge.hdf": write_mlgwsc,
    f"L-L1_LOSC_4_V1-{GPS}-{SECONDS}.txt": lambda path: np.savetxt(path, SAMPLES),
    f"L1-{GPS}-{SECONDS}.npy": lambda path: np.save(path, SAMPLES),
    f"L1_from_zero-{GPS}-{SECONDS}.hdf": lambda path: make_pycbc_series(start=0).save(str(path)),
    "german.csv": lambda path: write_table(path, "Zeit;L1", ";", ","),
    "pandas.csv": lambda path: write_table(path, ",time,L1", ",", index=True),
    "L1_sheet.csv": lambda path: path.write_text(
        "".join(
            f'"{GPS + n / RATE:.5f}","{x:.9E}",ok\n'.replace(".", ",") + ",,\n" * (n == 9)
            for n, x in enumerate(SAMPLES)
        )
    ),
    "tabs.tsv": lambda path: write_table(path, "My strain\n\ngps\tL1", "\t"),
}


@pytest.mark.parametrize("is_gzipped", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_every_writers_file_gives_the_same_strain(tmp_path, name, is_gzipped):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    WRITERS[name](path)
    if is_gzipped:
        path.with_name(path.name + ".gz").write_bytes(gzip.compress(path.read_bytes(), 1))
        path.unlink()
    strain_index = pickle.loads(pickle.dumps(find_strain(tmp_path)))
    assert (strain_index.skipped, list(strain_index.spans("L1"))) == ((), [(GPS, GPS + SECONDS)])
    strain = strain_index.read("L1", GPS + 2.5, GPS + 11)
    assert (strain.start, strain.rate, strain.skipped) == (GPS + 2.5, RATE, ())
    np.testing.assert_allclose(strain.samples, SAMPLES[int(2.5 * RATE) : 11 * RATE], rtol=1e-7)


def test_series_dicts_and_lists():
    named = TimeSeriesDict(
        {"V1:Hrec": make_gwpy_series(2 * SAMPLES, "V1:Hrec"), "L1:X": make_gwpy_series(SAMPLES, None)}
    )
    halves = [make_pycbc_series(SAMPLES[: 4 * RATE]), make_pycbc_series(SAMPLES[4 * RATE :], GPS + 4)]
    for sources, detectors in [
        ((named,), ("L1", "V1")),
        ((make_pycbc_series(-SAMPLES), make_pycbc_series()), ("H1", "L1")),
        (([make_pycbc_series(-SAMPLES), make_gwpy_series(name=None)],), ("H1", "L1")),
        ((make_gwpy_series(), make_gwpy_series(-SAMPLES, "H1:X")), ("H1", "L1")),
        (({"L1": halves},), ("L1",)),
    ]:
        strain_index = find_strain(*sources)
        assert strain_index.detectors == detectors
        np.testing.assert_array_equal(strain_index.read("L1", GPS, GPS + SECONDS).samples, SAMPLES)
    part = pickle.dumps(find_strain(make_gwpy_series()).crop(GPS + 3, GPS + 4))
    assert len(part) < SAMPLES.nbytes / 3
    read = pickle.loads(part).read("L1", GPS + 2, GPS + 5).samples.reshape(3, RATE)
    assert np.isnan(read[[0, 2]]).all()
    np.testing.assert_array_equal(read[1], SAMPLES[3 * RATE : 4 * RATE])


indices = st.integers(0, len(SAMPLES) - 1)


@settings(max_examples=60)
@given(st.lists(st.tuples(indices, st.integers(1, 4000)), min_size=1, max_size=6), indices, indices)
def test_overlapping_segments_read_as_one_series(cuts, first, count):
    expected = np.full(2 * len(SAMPLES), np.nan)
    for at, size in cuts:
        expected[at : min(at + size, len(SAMPLES))] = SAMPLES[at : at + size]
    strain_index = find_strain(
        {"H1": [make_pycbc_series(SAMPLES[at : at + size], GPS + at / RATE) for at, size in cuts]}
    )
    read = strain_index.read("H1", GPS + first / RATE, GPS + (first + count) / RATE)
    np.testing.assert_array_equal(read.samples, expected[first : first + count])
    edges = np.flatnonzero(np.diff(np.isfinite(expected), prepend=False))
    np.testing.assert_array_equal((np.ravel(strain_index.spans("H1")) - GPS) * RATE, edges)


@pytest.mark.parametrize("fast", [16384, 6000])
def test_two_rates_meet_without_a_step_even_over_loud_seismic_noise(fast):
    def make_seismic_noise(rate):
        return 1e-18 * np.sin(2 * np.pi * 7.3 * np.arange(16 * rate) / rate)

    noise = simulate_strain(16, 4096)[0]
    slower, faster = (
        noise + make_seismic_noise(4096),
        signal.resample(noise, 16 * fast) + make_seismic_noise(fast),
    )
    parts = [
        make_gwpy_series(faster[: 6 * fast], rate=fast),
        make_gwpy_series(slower[6 * 4096 : 9 * 4096], start=GPS + 6, rate=4096),
    ]
    strain_index = find_strain(
        *parts, make_gwpy_series(faster[8 * fast + 1 :], start=GPS + 8 + 1 / fast, rate=fast)
    )
    joined = strain_index.read("L1", GPS + 1, GPS + 15)
    assert joined.rate == 4096
    in_band = signal.sosfiltfilt(signal.butter(4, (40, 400), "band", fs=4096, output="sos"), noise)
    assert np.abs(joined.samples - slower[4096 : 15 * 4096]).max() < in_band.std()
    assert strain_index.read("L1", GPS + 1, GPS + 2).rate == fast


def test_sample_grids_offset_by_half_a_sample_are_joined_with_a_gap():
    late = make_gwpy_series(SAMPLES[RATE:], start=GPS + 1 - 0.5 / RATE)
    samples = find_strain(make_gwpy_series(SAMPLES[:RATE]), late).read("L1", GPS, GPS + 3).samples
    assert np.flatnonzero(np.isnan(samples)).tolist() == [RATE]


def test_gaps_in_a_column_of_times_are_gaps(tmp_path):
    kept = np.r_[: 3 * RATE, 5 * RATE : len(SAMPLES)]
    np.savetxt(tmp_path / "H1.txt", np.c_[GPS + kept / RATE, SAMPLES[kept]])
    strain_index = find_strain(tmp_path / "H1.txt")
    assert list(strain_index.spans("H1")) == [(GPS, GPS + 3), (GPS + 5, GPS + SECONDS)]
    np.testing.assert_array_equal(
        strain_index.read("H1", GPS + 5, GPS + 6).samples, SAMPLES[5 * RATE : 6 * RATE]
    )


@pytest.mark.parametrize("name", ["gwosc.hdf5", "dict.gwf", "dict.hdf5"])
def test_masks(tmp_path, name):
    quality, injections = np.full(SECONDS, 127, "u4"), np.full(SECONDS, 0b10111, "u4")
    quality[3], quality[6], injections[8], injections[10] = 3, 1, 0b10110, 0b10011
    if name == "gwosc.hdf5":
        with h5py.File(save_gwosc(tmp_path / name, "L1", SAMPLES, RATE, GPS, quality), "a") as file:
            file["quality/injections/Injmask"] = injections
    else:
        masks = {"L1:GWOSC-4KHZ_R1_DQMASK": quality, "L1:GWOSC-4KHZ_R1_INJMASK": injections}
        series = {key: StateVector(bits, t0=GPS, dt=1, name=key, channel=key) for key, bits in masks.items()}
        plain = {key: make_gwpy_series(bits.value, key, rate=1) for key, bits in series.items()}
        TimeSeriesDict({"L1:GWOSC-4KHZ_R1_STRAIN": make_gwpy_series(), **plain}).write(str(tmp_path / name))
    strain_index = find_strain(tmp_path / name)
    strain = strain_index.read("L1", GPS + 1, GPS + 14)
    assert np.flatnonzero(~strain.passes_quality(DATA | CBC_CAT2)).tolist() == [2, 5]
    assert np.flatnonzero(strain.injected()).tolist() == [7, 9]
    assert np.flatnonzero(strain.injected(NO_CBC_INJECTION)).tolist() == [7]
    assert np.flatnonzero(~strain_index.read("L1", GPS + 0.5, GPS + 9).passes_quality(CBC_CAT1)).tolist() == [
        5,
        6,
    ]
    assert list(strain_index.spans("L1", DATA | CBC_CAT1)) == [(GPS, GPS + 6), (GPS + 7, GPS + SECONDS)]


def corrupt_file(path, damage):
    content = path.read_bytes()
    middle = len(content) // 2
    corrupted = {"cut": content[:middle], "hole": content[:middle] + b"\xff?" * 99 + content[middle + 198 :]}
    path.write_bytes(corrupted.get(damage, b""))


@pytest.mark.parametrize("damage", ["cut", "hole", "empty"])
@pytest.mark.parametrize("name", ["gwpy.hdf5", "gwpy.gwf", "gwosc.txt", "gwosc.txt.gz"])
def test_a_damaged_file_among_others_is_reported_and_skipped(tmp_path, name, damage):
    WRITERS[name.removesuffix(".gz")](tmp_path / name)
    corrupt_file(tmp_path / name, damage)
    save_gwosc(tmp_path / "next.hdf5", "L1", SAMPLES, RATE, GPS + SECONDS)
    strain_index = find_strain(tmp_path)
    strain = strain_index.read("L1", GPS, GPS + 2 * SECONDS)
    (skipped,) = strain_index.skipped + strain.skipped
    assert re.search(f"{name} (is truncated or damaged|is not UTF-8.*if it is damaged)", str(skipped))
    np.testing.assert_array_equal(strain.samples, np.r_[np.nan * SAMPLES, SAMPLES])
    assert list(strain_index.exclude_files([skipped]).spans("L1")) == [(GPS + SECONDS, GPS + 2 * SECONDS)]


@pytest.mark.parametrize("name", ["gwpy.gwf", "gwosc.hdf5"])
def test_no_flipped_byte_in_a_files_index_stops_the_reading_of_the_others(tmp_path, name):
    WRITERS[name](tmp_path / name)
    save_gwosc(tmp_path / "next.hdf5", "H1", SAMPLES, RATE, GPS)
    content, rng = (tmp_path / name).read_bytes(), np.random.default_rng(0)
    for offset in rng.integers(-400, 4500, 60):
        corrupted = bytearray(content)
        corrupted[offset] ^= 1 << rng.integers(8)
        (tmp_path / name).write_bytes(corrupted)
        strain_index = find_strain(tmp_path)
        strain_index.read("L1", GPS, GPS + SECONDS)
        np.testing.assert_array_equal(strain_index.read("H1", GPS, GPS + SECONDS).samples, SAMPLES)


def test_a_duplicate_replaces_a_damaged_file(tmp_path):
    for name in ("gwpy.gwf", "gwpy.hdf5"):
        WRITERS[name](tmp_path / name)
    corrupt_file(tmp_path / "gwpy.gwf", "hole")
    strain = find_strain(tmp_path / "gwpy.*").read("L1", GPS, GPS + SECONDS)
    np.testing.assert_array_equal(strain.samples, SAMPLES)
    assert [each.source for each in strain.skipped] == [str(tmp_path / "gwpy.gwf")]


def test_each_remedy_works(tmp_path):
    make_pycbc_series().save(str(tmp_path / "data.hdf"))
    np.savetxt(tmp_path / "L1.txt", SAMPLES)
    both = {
        name: make_gwpy_series(x, name)
        for name, x in [("L1:STRAIN", -SAMPLES), ("L1:STRAIN_CLEAN", SAMPLES), ("L1:PEM", SAMPLES)]
    }
    TimeSeriesDict(both).write(str(tmp_path / "both.gwf"))
    for name, message, corrected in [
        ("data.hdf", "Begin its name with H1_, L1_ or V1_", "L1_data.hdf"),
        ("L1.txt", "as in H1-1126259446-32.txt", f"L1-{GPS}-{SECONDS}.txt"),
        ("both.gwf", "several channels of L1.*both.gwf#STRAIN", "both.gwf#STRAIN_CLEAN"),
    ]:
        with pytest.raises(DenoiseError, match=message):
            find_strain(tmp_path / name)
        (tmp_path / name).rename(tmp_path / corrected.partition("#")[0])
        np.testing.assert_allclose(
            find_strain(tmp_path / corrected).read("L1", GPS, GPS + 1).samples, SAMPLES[:RATE]
        )


def test_user_errors_name_their_cause(tmp_path):
    good = save_gwosc(tmp_path / "a.hdf5", "H1", SAMPLES, RATE, GPS)
    np.savetxt(tmp_path / "H1_coarse.txt", np.c_[GPS + np.arange(len(SAMPLES)) / 4096, SAMPLES], "%.3f %e")
    (tmp_path / "notes.txt").write_text("Downloaded on Monday\n")
    (tmp_path / "empty").mkdir()
    make_gwpy_series().write(str(tmp_path / "L1.wav"))
    for sources, options, message in [
        ([tmp_path / "absent*.hdf5"], {}, "There is no file"),
        ([tmp_path / "empty"], {}, "holds no files"),
        ([tmp_path / "notes.txt"], {}, "is not strain"),
        ([tmp_path / "L1.wav"], {}, "sound file"),
        ([tmp_path / "H1_coarse.txt"], {}, "too few digits"),
        ([save_gwosc(tmp_path / "k.hdf5", "K1", SAMPLES, RATE)], {}, "is from K1"),
        ([save_gwosc(tmp_path / "slow.hdf5", "H1", SAMPLES, 512)], {}, "whole number from 1024"),
        ([good, save_gwosc(tmp_path / "b.hdf5", "H1", 1.01 * SAMPLES, RATE, GPS)], {}, "different H1 strain"),
        ([good], {"start": 5, "end": 9}, f"lies from GPS {GPS} to"),
        ([good], {"start": GPS + 1, "end": GPS}, "must come before"),
        ([SAMPLES], {}, "not ndarray"),
        ([make_gwpy_series(SAMPLES + 0j)], {}, "no series of real numbers"),
    ]:
        with pytest.raises(DenoiseError, match=message):
            find_strain(*sources, **options)
    with pytest.raises(DenoiseError, match=r"(?s)no strain of L1, only of H1.*notes\.txt is not strain"):
        find_strain(good, tmp_path / "notes.txt").require_detectors("H1", "L1")


def test_long_channels_are_decoded_in_blocks_for_many_threads(tmp_path, monkeypatch):
    monkeypatch.setattr(channels, "MAX_IN_MEMORY_BYTES", 1000)
    monkeypatch.setattr("denoise.mergers.io.frame_vectors.BLOCK_SIZE", 1001)
    monkeypatch.setattr("denoise.mergers.io.columns.BLOCK_SIZE", 3001)
    monkeypatch.setattr("denoise.mergers.io.text_tables.BLOCK_SIZE", 3001)
    for name in ("gwpy.gwf", "l1.txt", "L1.npy"):
        WRITERS[name](tmp_path / name)
        read = find_strain(tmp_path / name).read
        with ThreadPoolExecutor(4) as pool:
            parts = pool.map(read, ["L1"] * SECONDS, GPS + np.arange(SECONDS), GPS + 1 + np.arange(SECONDS))
        np.testing.assert_allclose(np.concatenate([part.samples for part in parts]), SAMPLES, rtol=1e-14)


def test_many_frames_with_a_gap(tmp_path):
    values, file = SAMPLES.astype("f4"), lalframe.FrameUFrFileOpen(str(tmp_path / "a.gwf"), "w")
    for number, second in enumerate((0, 1, 3)):
        frame = lalframe.FrameNew(GPS + second, 1, "test", 0, number, 0)
        series = make_pycbc_series(values[second * RATE :][:RATE], GPS + second).lal()
        series.name = "H1:STRAIN"
        lalframe.FrameAddREAL4TimeSeriesProcData(frame, series)
        lalframe.FrameUFrameHWrite(file, frame)
    del file
    strain_index = find_strain(tmp_path)
    assert list(strain_index.spans("H1")) == [(GPS, GPS + 2), (GPS + 3, GPS + 4)]
    np.testing.assert_array_equal(
        strain_index.read("H1", GPS + 3, GPS + 4).samples, values[3 * RATE :][:RATE]
    )


def test_the_fingerprint_follows_the_contents(tmp_path):
    path = save_gwosc(tmp_path / "a.hdf5", "H1", SAMPLES, RATE, GPS)
    before = find_strain(path, make_gwpy_series()).compute_fingerprint()
    assert (
        before
        == find_strain(make_gwpy_series(), tmp_path).compute_fingerprint()
        != find_strain(path, make_gwpy_series(-SAMPLES)).compute_fingerprint()
    )
    assert (
        before
        != find_strain(
            save_gwosc(path, "H1", SAMPLES.astype("f4"), RATE, GPS), make_gwpy_series()
        ).compute_fingerprint()
    )


def test_reading_gwoscs_files_imports_no_heavy_library(tmp_path):
    for name in ("gwosc.hdf5", "gwpy.gwf"):
        WRITERS[name](tmp_path / name)
    code = (
        "import sys; from denoise.mergers.io.catalogue import find_strain;"
        f"find_strain(sys.argv[1]).read('L1', {GPS}, {GPS + 9});"
        "print({'gwpy', 'lal', 'pandas', 'pycbc', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True) == "set()\n"


def test_gwoscs_own_files(real_data):
    frames, hdf5 = (
        find_strain(real_data / f"ligo/*-{GPS}-32.{suffix}").read("L1", GPS, GPS + 32)
        for suffix in ("gwf", "hdf5")
    )
    expected = TimeSeries.read(real_data / f"ligo/L-L1_LOSC_4_V2-{GPS}-32.gwf", "L1:LOSC-STRAIN").value
    for strain in (frames, hdf5):
        np.testing.assert_array_equal(strain.samples, expected)
        assert (set(strain.quality), set(strain.injections), strain.injected().any()) == ({127}, {23}, False)
    vetoed = find_strain(real_data / "ligo").read("L1", 1264316116, 1264316117)
    assert (vetoed.passes_quality(CBC_CAT1)[0], vetoed.passes_quality(CBC_CAT2)[0]) == (True, False)


@pytest.mark.parametrize("position", ["header", "footer"])
def test_comments_may_be_cp1252_and_utf16_is_reported(tmp_path, position):
    path, rows = tmp_path / "L1.txt", np.c_[GPS + np.arange(len(SAMPLES)) / RATE, SAMPLES]
    for encoding in ("utf-8", "cp1252"):
        np.savetxt(path, rows, encoding=encoding, **{position: "± 1 µs"})
        np.testing.assert_allclose(find_strain(path).read("L1", GPS, GPS + SECONDS).samples, SAMPLES)
    np.savetxt(path, rows, encoding="utf-16")
    with pytest.raises(DenoiseError, match=r"not UTF-8 text\. Save it as UTF-8"):
        find_strain(path)


def test_undecodable_byte_in_a_number_is_reported(tmp_path):
    path = tmp_path / f"L1-{GPS}-{SECONDS}.txt"
    np.savetxt(path, SAMPLES)
    path.write_bytes(path.read_bytes() + b"1.\xb12e-21\n")
    with pytest.raises(DenoiseError, match="truncated or damaged"):
        find_strain(path)


@pytest.mark.parametrize("block_size", [len(SAMPLES) - 1, channels.BLOCK_SIZE])
@pytest.mark.parametrize(
    ("last", "expected"),
    [("-1.23e-2", np.nan), ("-1.23", np.nan), ("-1.23e-21", -1.23e-21), ("1e-9\n", 1e-9)],
)
def test_number_truncated_by_the_end_of_the_file_is_nan(tmp_path, monkeypatch, block_size, last, expected):
    monkeypatch.setattr("denoise.mergers.io.text_tables.BLOCK_SIZE", block_size)
    values = [*(f"{value:.16e}" for value in SAMPLES[:-1]), last]
    path = tmp_path / "L1.txt"
    path.write_text("\n".join(f"{GPS + index / RATE:.9f} {value}" for index, value in enumerate(values)))
    samples = find_strain(path).read("L1", GPS, GPS + SECONDS).samples
    np.testing.assert_allclose(samples, np.r_[SAMPLES[:-1], expected])


@pytest.mark.parametrize("options", [{"newline": ";\n"}, {"header": 'name,"unclosed'}])
def test_row_terminators_and_quotes_in_comments_are_ignored(tmp_path, options):
    path = tmp_path / "L1.txt"
    np.savetxt(path, np.c_[GPS + np.arange(len(SAMPLES)) / RATE, SAMPLES], delimiter=",", **options)
    np.testing.assert_allclose(find_strain(path).read("L1", GPS, GPS + SECONDS).samples, SAMPLES)


def test_a_quoted_header_may_span_lines(tmp_path):
    rows, header = np.c_[GPS + np.arange(len(SAMPLES)) / RATE, SAMPLES], '"GPS time\n(s)","L1\nstrain"'
    np.savetxt(tmp_path / "L1.csv", rows, delimiter=",", header=header, comments="")
    np.testing.assert_allclose(
        find_strain(tmp_path / "L1.csv").read("L1", GPS, GPS + SECONDS).samples, SAMPLES
    )


@pytest.mark.parametrize("has_times", [False, True])
def test_text_that_begins_with_a_long_gap(tmp_path, has_times):
    path, values = tmp_path / f"L1-{GPS}-{SECONDS}.txt", np.r_[np.full(RATE, np.nan), SAMPLES[RATE:]]
    np.savetxt(path, np.c_[GPS + np.arange(len(SAMPLES)) / RATE, values] if has_times else values)
    np.testing.assert_allclose(find_strain(path).read("L1", GPS, GPS + SECONDS).samples, values)
