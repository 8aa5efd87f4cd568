import csv
import struct
import tarfile
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from denoise import DenoiseError
from denoise.series.io.grace.reader import parse_grace
from denoise.series.io.grace.rows import BY_FLAG_BIT
from denoise.series.io.options import ReadOptions
from denoise.series.io.recording import find_single_source, open_contents, open_source

quick_settings = settings(max_examples=60, derandomize=True, deadline=None, database=None)
YAML = "header:\n  dimensions:\n    num_records: 99\n# End of YAML header\n"
PADDED = "".join(f"{line:80}\n" for line in ["PRODUCER AGENCY               : NASA", "END OF HEADER"])
ROWS_1B = "".join(f"{738849600 + i} A 1.5 2.5 3.5 0 0 0 0.25 {i} -0.5  0000000{i % 2}\n" for i in range(4))


def read(text, columns=None):
    """A `|` in the text ends a block."""
    return from_blocks(lambda: map(str.encode, text.split("|")), columns)


def from_blocks(open_blocks, columns=None):
    options = ReadOptions(columns=columns)
    return first(open_contents(parse_grace(open_blocks, "day.txt", options), "day.txt", options))


def first(file):
    return SimpleNamespace(write=file.write, **vars(file.recordings[0]))


def written(recording, values, directory):
    recording.write(directory / "out.csv", [values])
    return list(csv.DictReader((directory / "out.csv").read_text().splitlines()))


@quick_settings
@given(
    flags=st.lists(st.integers(0, 2**29 - 1), min_size=1, max_size=12),
    header=st.sampled_from([YAML, PADDED]),
    space=st.sampled_from([" ", "   ", "\t"]),
    newline=st.sampled_from(["\n", "\r\n", " \n\n"]),
)
def test_level_1a_values_follow_each_rows_own_product_flag(tmp_path_factory, flags, header, space, newline):
    flags[0] |= 0b111
    tags = [[str(739022400 + i // 10), str(i % 10 * 99991), "R", "C", "00100010"] for i in range(len(flags))]
    values = [{bit: f"{i}.{bit}5" for bit in range(32) if flag >> bit & 1} for i, flag in enumerate(flags)]
    rows = [[*tag, f"{flag:032b}", *row.values()] for tag, flag, row in zip(tags, flags, values, strict=True)]

    lines = [space.join(row) + newline + "|" * (i % 2) for i, row in enumerate(rows)]

    recording = read(header + "".join(lines).rstrip("|").rstrip())

    expected = [[float(row.get(bit, "nan")) for bit in range(3)] for row in values]
    np.testing.assert_array_equal(recording.values, expected)
    output = written(recording, recording.values, tmp_path_factory.getbasetemp())
    for row, tag, cells in zip(output, tags, values, strict=True):
        assert (list(row.values())[:5], row["frame"]) == (tag, "AF")
        assert {bit: row[name] for bit, name in enumerate(BY_FLAG_BIT) if row.get(name)} == cells


@quick_settings
@given(st.integers(0, 300), st.integers(0, 30), st.text(' \n\r1.e-Ax,"é', max_size=3))
def test_corrupt_day_is_read_or_refused(tmp_path_factory, position, length, insertion):
    text = YAML + ROWS_1B
    try:
        recording = read(text[:position] + insertion + text[position + length :])
    except DenoiseError as error:
        assert "day.txt" in str(error)  # noqa: PT017
    else:
        written(recording, recording.values, tmp_path_factory.getbasetemp())


def test_level_1b_output_residuals_recover_the_unfiltered_input(tmp_path):
    recording = read(PADDED + ROWS_1B)
    np.testing.assert_array_equal(recording.values, [[1.25, 2.5 - i, 4] for i in range(4)])

    for i, row in enumerate(written(recording, np.full((4, 3), 8.0), tmp_path)):
        assert (row["gps_time"], row["qualflg"], row["frame"]) == (
            str(738849600 + i),
            f"0000000{i % 2}",
            "SRF",
        )
        assert (float(row["lin_accl_y (m/s2)"]), float(row["acl_y_res (m/s2)"])) == (8, 8 - (2.5 - i))


@pytest.mark.parametrize("rows", [ROWS_1B.replace("601", "701"), ROWS_1B * 2, ""], ids=range(3))
def test_a_day_that_changes_before_it_is_written_leaves_no_output(tmp_path, rows):
    versions = iter([YAML + ROWS_1B, YAML + rows])
    recording = from_blocks(lambda: iter([next(versions).encode()]))
    with pytest.raises(DenoiseError, match="changed while"):
        written(recording, recording.values, tmp_path)
    assert not list(tmp_path.iterdir())


def test_angular_accelerations_can_be_chosen():
    assert read(YAML + ROWS_1B, ["ang_accl_z"]).channels == ["ang_accl_z (rad/s2)"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (YAML, "no data rows"),
        (YAML[:30], "line 3: found no line"),
        (YAML + ROWS_1B[:-20], "line 8: the row does not have the fields"),
        (YAML + ROWS_1B + "|\n|" + ROWS_1B.replace("2.5", "2.5x"), "line 10: '2.5x' is not a number"),
        (YAML + ROWS_1B + ROWS_1B.replace("A", "B"), "line 9: the row is not from satellite A"),
        (YAML + "738849600 5 G C 1 2 3\n", "line 5: this is not a row of accelerations"),
    ],
    ids=range(6),
)
def test_invalid_day_error_gives_cause_and_line(text, message):
    with pytest.raises(DenoiseError, match=message):
        read(text)


def binary_day(directory, name="ACC1B_2008-01-01_A_02.dat", cut=0):
    """The rows of ROWS_1B, at times whose bytes include spaces and line feeds."""
    header = f"{'FILE FORMAT 0=BINARY 1=ASCII  : 0':80}\n".join(PADDED.splitlines(keepends=True))
    records = b"".join(
        struct.pack(">ic9dB", 0x0A200A20 + i, b"A", 1.5, 2.5, 3.5, 0, 0, 0, 0.25, i, -0.5, i % 2)
        for i in range(4)
    )
    assert len(records) == 4 * 78
    (directory / name).write_bytes(header.encode() + records[: len(records) - cut])
    return directory / name


def test_binary_day_equals_text_day_also_in_an_archive(tmp_path):
    with tarfile.open(tmp_path / "day.tar.gz", "w:gz") as archive:
        archive.add(path := binary_day(tmp_path), path.name)
    text = read(PADDED + ROWS_1B)
    expected = [
        row | {"gps_time": str(0x0A200A20 + i)}
        for i, row in enumerate(written(text, text.values / 2, tmp_path))
    ]
    for source in (path, tmp_path / "day.tar.gz"):
        recording = first(open_source(find_single_source(source), ReadOptions()))
        assert recording.timeline.rate == 1
        assert written(recording, recording.values / 2, tmp_path) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [({"cut": 5}, "ends within record 4"), ({"name": "ACC1A_2008-01-01_A_02.dat"}, "no Level-1B accel")],
)
def test_invalid_binary_day_error_gives_cause(tmp_path, options, message):
    with pytest.raises(DenoiseError, match=message):
        open_source(find_single_source(binary_day(tmp_path, **options)), ReadOptions())
