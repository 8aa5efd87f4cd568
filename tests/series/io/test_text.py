from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from denoise import DenoiseError
from denoise.series.io.formats import text as reader
from denoise.series.io.formats.text import TextTable
from denoise.series.io.options import ReadOptions
from denoise.series.io.recording import open_contents
from denoise.series.io.table import Contents

quick_settings = settings(max_examples=100, derandomize=True, deadline=None, database=None)
FIELDS = ("channels", "values", "rate", "get_segments", "notes")
VALUES = np.random.default_rng(0).normal(size=(40, 3)).round(4)


def read_table(text, name="in.csv", **options):
    """The first recording, with the file's `write`."""
    options = ReadOptions(**{"needs_seconds": False} | options)
    content = text if isinstance(text, bytes) else text.encode()
    text = TextTable(content, name, options)
    file = open_contents(Contents([text.table], text.encode), name, options)
    return SimpleNamespace(file=file, **{key: getattr(file.recordings[0], key) for key in FIELDS})


def format_table(header, row):
    return header + "\n" + "".join(row(index, *values) + "\n" for index, values in enumerate(VALUES))


def write_values(recording, values, directory, name="out.csv"):
    recording.file.write(directory / name, [values])
    return (directory / name).read_bytes()


PLAIN = format_table("time,x,y", lambda i, x, y, z: f"{i / 10},{x},{y}")


@quick_settings
@given(
    dialect=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|.", ",,"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    preamble=st.sampled_from([[], ["My run 2", ""], ["# made on 2024-01-31; by me, too"], ["sep=;"]]),
    channels=st.integers(1, 3),
    flags=st.tuples(*[st.booleans()] * 5),
)
def test_every_dialect_round_trips(tmp_path_factory, dialect, newline, preamble, channels, flags):
    (separator, mark), (bom, header, timed, quoted, final_newline) = dialect, flags
    quote = '"' if quoted or dialect == ",," else ""
    numbers = np.column_stack([np.arange(40) / 8] * timed + [VALUES[:, :channels]])
    rows = [["time"] * timed + list("xyz"[:channels])] * header
    rows += [[str(value).replace(".", mark) for value in row] for row in numbers]
    lines = preamble + [separator.join(quote + cell + quote for cell in row) for row in rows]

    recording = read_table("\ufeff" * bom + newline.join(lines) + newline * final_newline)

    np.testing.assert_array_equal(recording.values, VALUES[:, :channels])
    assert recording.rate == (8 if timed else None)
    output = write_values(recording, recording.values / 3, tmp_path_factory.getbasetemp())
    assert output.startswith(("\ufeff" * bom + newline.join(lines[: len(preamble) + header])).encode())
    np.testing.assert_array_equal(read_table(output).values, VALUES[:, :channels] / 3)


@quick_settings
@given(
    st.lists(st.tuples(st.integers(0, 120), st.integers(0, 40), st.text(',;"\n\r\t #-.1e:x\0é', max_size=4)))
)
def test_corrupt_table_is_read_or_refused(tmp_path_factory, edits):
    text = PLAIN[:120]
    for position, length, insertion in edits:
        text = text[:position] + insertion + text[position + length :]
    try:
        recording = read_table(text)
    except DenoiseError as error:
        assert "in.csv" in str(error)  # noqa: PT017
    else:
        write_values(recording, recording.values, tmp_path_factory.getbasetemp())


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("Time (ms)", lambda i: 500 * i),
        ("t_us", lambda i: 500_000 * i),
        ("timestamp", lambda i: 1_700_000_000_000 + 500 * i),
        ("elapsed", lambda i: 100 - i / 2),
        ("when", lambda i: f"2024-01-31T12:00:{i / 2:04.1f}Z"),
        ("when", lambda i: f"2024-01-31 {12 + i % 2}:00:{i / 2:04.1f}+0{i % 2}:00"),
        ("when", lambda i: f"1/31/2024 1:00:{i / 2:06.3f} PM"),
        ("when", lambda i: f"2024-01-31 12:00:{i // 2:02}:{i % 2 * 500:03}"),
        ("when", lambda i: f"2024-01-31 12:00:{i / 2:09.6f}+0100 [Europe/Paris]"),
        ("when", lambda i: f"2024-01-31 12:00:{i / 2:04.1f} CET"),
        ("when", lambda i: f"31/01/24 12:00:{i / 2:04.1f}"),
        ("when", lambda i: f"31-Jan-2024 12:00:{i / 2:06.3f}"),
        ("when", lambda i: f"1:00:{i / 2:06.3f} PM"),
        ("ms_since_midnight", lambda i: 36_000_000 + 500 * i),
        ("seconds_of_day", lambda i: 36000 + i / 2),
        ("Time of day in ms", lambda i: 36_000_000 + 500 * i),
        ("sec,nanosec", lambda i: f"{1710410400 + i // 2},{i % 2 * 500_000_000 + i * 7 % 11}"),
        (
            "year,month,day,hour,min,sec",
            lambda i: f"2024,{'2,29,23,59' if i < 20 else '3,1,0,0'},{(50 + i / 2) % 60}",
        ),
        (
            "date,time",
            lambda i: f"2024-01-31,23:59:{50 + i / 2}" if i < 20 else f"2024-02-01,0:00:{i / 2 - 10:04.1f}",
        ),
        ("when", lambda i: f"31.01.2024 12:00:{i / 2:04.1f}"),
        ("when", lambda i: f"23:59:{50 + i / 2}" if i < 20 else f"00:00:{i / 2 - 10:04.1f}"),
    ],
)
def test_time_is_detected_in_any_column_and_format(name, time):
    recording = read_table(format_table(f"x,{name}", lambda i, x, y, z: f"{x},{time(i)}"))
    assert (recording.channels, recording.rate) == (["x"], pytest.approx(2, rel=1e-5))
    assert len(recording.get_segments(0)) == 1


def test_a_row_counter_shows_gaps_but_gives_no_rate():
    recording = read_table(format_table("n,day,x", lambda i, x, y, z: f"{i + 9 * (i > 24)},2024-01-31,{x}"))
    assert (recording.rate, [len(segment) for segment in recording.get_segments(0)]) == (None, [25, 15])


@pytest.mark.parametrize(
    ("header", "row", "channel"),
    [
        ("time,x", "2024-01-31 12:00:{i:02},{n}", "x"),
        ("time,x,note", "{i},{x},run;1", "x"),
        ("time,x,note", "{i},{x},run 1 2 3", "x"),
        ("time,x,firmware", "{i},{x},1.2.3", "x"),
        ("time,note,x", '{i},"two\nlines",{x}', "x"),
        ("Rate,100\nRange,2.5\ntime,x", "{i},{x}", "x"),
        ("time,x\n,-", "{i},{x}", "x"),
        ("# time x", "{i} {x}", "x"),
        ("  Time (s)   Acc x (g)", "{i:8} {x:12}", "Acc x (g)"),
    ],
)
def test_timestamps_and_titles_do_not_affect_layout_detection(header, row, channel):
    recording = read_table(format_table(header, lambda i, x, y, z: row.format(i=i, x=x, n=int(500 + 99 * x))))
    assert (recording.channels, recording.rate, len(recording.values)) == ([channel], 1, 40)


def test_a_units_row_gives_the_unit_of_time():
    recording = read_table(format_table("time,x\nms,m/s2", lambda i, x, y, z: f"{i * 10},{x}"))
    assert (recording.channels, recording.rate) == (["x (m/s2)"], pytest.approx(100))


def test_grouped_digits_are_read_where_they_are_unambiguous():
    recording = read_table("time;x\n0;999,5\n1;1.000,25\n2;1\xa0002,5\n3;−7\n")
    assert recording.values[:, 0].tolist() == [999.5, 1000.25, 1002.5, -7]


def test_only_measurements_change_and_the_norm_follows_them(tmp_path):
    def row(i, x, y, z):
        norm = np.linalg.norm([x / 100, y / 100, 9.8 + z / 100])
        cells = f"{x / 100:.6f},{y / 100:.6f},{9.8 + z / 100:.6f},{norm:.9f}"
        return f'{i / 10:.3f},{i:03},{cells},{i % 2},7.50,"a,\nb"'

    text = format_table("time,n,x,y,z,abs,ok,gain,°C", row) + "# the end\n"
    recording = read_table(text.encode("cp1252"), encoding="cp1252")
    assert recording.channels == ["x", "y", "z"]

    output = write_values(recording, np.tile([2.0, 3.0, 6.0], (40, 1)), tmp_path).decode("cp1252")
    expected = format_table(
        "time,n,x,y,z,abs,ok,gain,°C",
        lambda i, *_: f'{i / 10:.3f},{i:03},2,3,6,7,{i % 2},7.50,"a,\nb"',
    )
    assert output == expected + "# the end\n"


def test_missing_cells_keep_their_spelling(tmp_path):
    text = "time,x\n0,NaN\n1,1.5\n2,\n3,#N/A\n4,0.25\n5,inf\n6,3.5\n,\n"
    recording = read_table(text)
    assert np.isnan(recording.values[:, 0]).tolist() == [True, False, True, True, False, True, False]
    assert write_values(recording, recording.values, tmp_path).decode() == text


def test_columns_are_selected_by_name_or_number_and_others_are_not_parsed():
    text = format_table("time,X (g),flag,bad", lambda i, x, y, z: f"{i},{x},{i % 2},{y} V")
    assert read_table(text, columns=["x", "3"]).channels == ["X (g)", "flag"]
    with pytest.raises(DenoiseError, match=r"no column named 'w'.*2 'X \(g\)'"):
        read_table(text, columns=["w"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no data rows"),
        ("time,x (m/s^2)\n", "no data rows"),
        (PLAIN.replace("0.1257", "oops"), "line 2: 'oops' in column 'x'"),
        (PLAIN + "4.0,1.5\n4.1,1.5,2.5\n", "line 42: the row has 2 cells"),
        (PLAIN + "4.0,1,5,2,5\n", "line 42: the row has 5 cells"),
        (PLAIN + ",1.5,2.5\n", "line 42: the row has no time"),
        (PLAIN + '4.0,"1.5,2.5\n4.1,1.5",2.5\n', "line 42: .* is not a plain number"),
        (PLAIN.replace(".", ","), "line 1: the header names 3 columns, but the rows have 6"),
        ("1.5," * 99 + "2.5\n", "line 1: the table has 100 columns"),
        ("9,81\n9,79\n9,83\n9,82\n", "'9,81' could be two columns"),
        ("time;x\n0;998\n1;1,002\n2;997\n", "line 3: the comma of '1,002'"),
        ("day,x\n01/02/2024,1.5\n02/02/2024,0.5\n03/02/2024,4.5\n", "line 3: .* day or the month"),
        (format_table("time,x", lambda i, x, y, z: f"{i // 2},{x}"), "line 3: the time repeats"),
        (format_table("time,x", lambda i, x, y, z: f"{y},{x}"), "the time goes back"),
        (format_table("time,x", lambda i, x, y, z: f"{i},{x} g"), "line 2: '0.1257 g'"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_table_error_gives_cause_and_line(text, message):
    with pytest.raises(DenoiseError, match=message):
        read_table(text)


ROWS = [f"{i / 10},{x},{y}" for i, (x, y, _) in enumerate(VALUES)]
SETTINGS = ["Channels,2,,", "Samples,20,20,", "Unit,g,g,", "Start,0.0,0.0,", "Step,0.1,0.1,", "***End***,,,"]


@pytest.mark.parametrize(
    ("lines", "channels"),
    [
        (["Device Type,Watch", "Frequency,10 Hz", "", *ROWS], ["column 2", "column 3"]),
        ([*SETTINGS, "t,a,b,Comment", *ROWS[:20], "", *SETTINGS, "t,a,b,Comment", *ROWS[20:]], ["a", "b"]),
        (["time,a,b", *ROWS[:20], "Starting up", "time,a,b", *ROWS[20:]], ["a", "b"]),
        (["\0?? 12", *ROWS], ["column 2", "column 3"]),
        (["257,-0.13", *ROWS], ["column 2", "column 3"]),
        (["time,a,b", *ROWS, "4.0,0.1"], ["a", "b"]),
        (["time,a,b", *ROWS, "4.0,0.1,1e"], ["a", "b"]),
        (["time,a,b", *ROWS, "Total,3.5,-0.5"], ["a", "b"]),
        (["time,0.5,1.5", *ROWS], ["0.5", "1.5"]),
        (["time,a,a", *ROWS], ["a", "a #2"]),
        (["time,a,b,Start,Step,", "Second,Volt,Volt,-2e-3,1e-5", *ROWS], ["a (Volt)", "b (Volt)"]),
        (["LOG,Stn,CR6,1,OS", "TIME,a,b", "TS,m/s,m/s", ",Smp,Smp", *ROWS], ["a (m/s)", "b (m/s)"]),
        ([",Left,Right", "time,a,b", *ROWS], ["a", "b"]),
        (
            [f"10:00:{row.replace(',', ' -> ', 1).zfill(len(row) + 4)}" for row in ROWS],
            ["column 2", "column 3"],
        ),
        (
            [
                f"{'Gain,2.5' if i == 1 else 'Source,CH1' if i == 2 else ','},,{row},"
                for i, row in enumerate(ROWS)
            ],
            ["column 5", "column 6"],
        ),
    ],
    ids=[
        *["settings", "segments", "restart", "line noise", "half a first row", "cut row", "cut number"],
        *[
            "total",
            "numbers as names",
            "one name twice",
            "units beside settings",
            "four header rows",
            "group names",
            "arrow",
            "side columns",
        ],
    ],
)
def test_non_data_lines_are_copied_unchanged(tmp_path, monkeypatch, lines, channels):
    monkeypatch.setattr(reader, "CELLS_PER_BLOCK", 20)
    text = "\n".join(lines)
    recording = read_table(text)
    assert (recording.channels, recording.rate) == (channels, pytest.approx(10))
    np.testing.assert_array_equal(recording.values, VALUES[:, :2])
    assert write_values(recording, recording.values, tmp_path).decode() == text
    np.testing.assert_array_equal(
        read_table(write_values(recording, -recording.values, tmp_path)).values, -VALUES[:, :2]
    )


def test_numeric_preamble_is_not_data_if_the_time_column_is_empty():
    lines = [*SETTINGS, "X,a,b,Comment", *(f",{x},{y}" for x, y, _ in VALUES)]
    recording = read_table("\n".join(lines).replace(",", "\t"))
    assert recording.channels == ["a", "b"]
    np.testing.assert_array_equal(recording.values, VALUES[:, :2])


def test_a_comma_groups_thousands_where_other_columns_have_a_decimal_point(tmp_path):
    forces = np.rint(1500 + 100 * VALUES[:, 0])
    recording = read_table(format_table("time,force", lambda i, *_: f'{i / 10},"{forces[i]:,.0f}"'))
    np.testing.assert_array_equal(recording.values[:, 0], forces)
    assert write_values(recording, recording.values + 0.5, tmp_path).split()[1] == b'0.0,"1513.5"'


def test_decimal_option_resolves_an_ambiguous_comma():
    text = format_table("n\tx", lambda i, x, *_: f"{i}\t{1500 + 100 * x:,.0f}")
    with pytest.raises(DenoiseError, match="--decimal comma or --decimal point"):
        read_table(text)
    assert [read_table(text, decimal=mark).values[0, 0] for mark in ("point", "comma")] == [1513, 1.513]


def test_overloads_and_missing_option_words_are_missing_cells(tmp_path):
    text = PLAIN.replace("0.1257", "∞").replace("0.1049", "-∞").replace("1.304", "ERR")
    with pytest.raises(DenoiseError, match=r"line 4: 'ERR'.*--missing"):
        read_table(text)
    recording = read_table(text, missing=("ERR",))
    assert np.isnan(recording.values[:4, 0]).tolist() == [True, True, True, False]
    assert write_values(recording, recording.values, tmp_path).decode() == text


def test_numbers_inside_text_are_refused_and_not_passed_through():
    with pytest.raises(DenoiseError, match=r"'x=0\.1257'"):
        read_table(format_table("time,x,y", lambda i, x, y, z: f"{i},x={x},{y}"))


def test_the_suffix_of_the_output_chooses_between_tabs_and_commas(tmp_path):
    text = "# a, b\n" + format_table('time,x,"a, b"', lambda i, x, y, z: f'{i / 10},{x},"c, d"')
    tabs = write_values(read_table(text), VALUES[:, :1], tmp_path, "out.tsv")
    assert tabs.decode() == "# a, b\n" + format_table(
        "time\tx\ta, b", lambda i, x, y, z: f"{i / 10}\t{x}\tc, d"
    )
    assert write_values(read_table(tabs, "in.tsv"), VALUES[:, :1], tmp_path).decode() == text
    assert write_values(read_table(tabs, "in.csv"), VALUES[:, :1], tmp_path) == tabs


UPTIME = format_table("timestamp,x", lambda i, x, *_: f"{1_641_600_000_000_000 + 10_000_000 * i + i % 7},{x}")


@pytest.mark.parametrize(
    ("text", "options", "rate"),
    [
        (UPTIME, {"time_unit": "ns"}, 100),
        (UPTIME, {"rate": 100}, 100),
        (format_table("timestamp,x", lambda i, x, *_: f"{1_700_000_000_000 + 10 * i},{x}"), {"rate": 5}, 5),
        (format_table("time,x", lambda i, x, *_: f"{10 * i},{x}"), {}, None),
        (format_table("time,x", lambda i, x, *_: f"{10 * i},{x}"), {"needs_seconds": True}, 0.1),
        (format_table("time (s),x", lambda i, x, *_: f"{10 * i},{x}"), {"time_unit": "ms"}, 100),
        (format_table("time,x,b", lambda i, x, *_: f"{i},{x},{i / 4}"), {"time": ("b",)}, 4),
        (format_table("time,x", lambda i, x, *_: f"{i // 2},{x}"), {"time": ()}, None),
        (
            format_table("when,x", lambda i, x, *_: f"120{i:03},{x}"),
            {"time": ("when",), "time_format": "%H%M%S"},
            1,
        ),
        (format_table("time,x", lambda i, x, *_: f"{i}s past noon,{x}"), {"time_format": "%Ss past noon"}, 1),
        (format_table("time!x", lambda i, x, *_: f"{i}!{x}"), {"separator": "!"}, 1),
        (format_table("a,b\nTime (ms),x\ntime,c", lambda i, x, *_: f"{i},{x}"), {"header": 2}, 1000),
    ],
    ids=range(12),
)
def test_time_options_override_detection(text, options, rate):
    recording = read_table(text, **options)
    assert recording.rate == (rate and pytest.approx(rate, rel=1e-4))
    np.testing.assert_array_equal(recording.values, VALUES[:, :1])


def test_uptime_in_nanoseconds_is_not_taken_for_unix_time():
    with pytest.raises(DenoiseError, match="--time-unit"):
        read_table(UPTIME)


@pytest.mark.parametrize("group", [".", " ", "\xa0", "'"])
def test_whole_thousands_are_read_beside_decimal_commas(group):
    counts = np.rint(1000 + 100 * np.cumsum(VALUES[:, 0]))
    row = "{};{:.3f};{:_.0f}".format
    text = format_table(
        "time;x;n", lambda i, x, *_: row(i, 20 + x, counts[i]).replace(".", ",").replace("_", group)
    )
    np.testing.assert_allclose(read_table(text).values, np.c_[20 + VALUES[:, 0], counts], atol=1e-3)
