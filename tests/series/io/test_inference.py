"""Inference needs evidence: ambiguous input gives the right value or names the option that resolves it."""

import h5py
import numpy as np
import pandas as pd
import pytest

from denoise import DenoiseError
from denoise.series.io.options import ReadOptions
from denoise.series.io.recording import find_single_source, open_data, open_source

ROWS = 2000
INDEX = np.arange(ROWS)
NOISE = np.random.default_rng(0).normal(size=ROWS)
SIGNAL = np.sin(INDEX / 30) + 0.2 * NOISE


def read_frame(columns, needs_seconds=False, **options):
    options = ReadOptions(needs_seconds=needs_seconds, **options)
    return open_data(pd.DataFrame(columns), "in", options).recordings[0]


def assert_unit_is_requested(columns):
    recording = read_frame(columns)
    assert (recording.rate, "--time-unit" in " ".join(recording.notes)) == (None, True)
    assert [len(segment) for segment in recording.get_segments(0)] == [ROWS]
    with pytest.raises(DenoiseError, match="--time-unit"):
        read_frame(columns, needs_seconds=True)


def read_file(path, **options):
    return open_source(
        find_single_source(path), ReadOptions(**{"needs_seconds": False} | options)
    ).recordings[0]


@pytest.mark.parametrize("name", ["x", "Power (W)", "Phase A (V)"])
@pytest.mark.parametrize(("level", "deviation"), [(345, 4), (352, 2), (6.0, 0.07), (6.2, 0.02)])
@pytest.mark.parametrize("rectify", [np.abs, lambda values: values.clip(0), np.zeros_like])
def test_on_off_signal_is_not_an_angle(name, level, deviation, rectify):
    values = np.where(INDEX // 100 % 2, level + deviation * NOISE, rectify(deviation * NOISE))
    recording = read_frame({name: values}, missing=())
    np.testing.assert_array_equal(recording.values[:, 0], values)
    assert "angle" not in " ".join(recording.notes)


@pytest.mark.parametrize(("name", "is_angle"), [("x", 1), ("Heading (deg)", 1), ("Level (cm)", 0)])
def test_unit_decides_whether_a_wrapping_column_is_an_angle(name, is_angle):
    recording = read_frame({name: np.rint(INDEX + 3 * NOISE) % 360})
    assert (np.ptp(recording.values) > 1000) == is_angle


@pytest.mark.parametrize("first_day", [45352.5, 60370.1, 739312.5, 2460371.25])
@pytest.mark.parametrize("rate", [100, 1, 1 / 60, 1 / 3600])
def test_day_numbers_need_a_time_unit(first_day, rate):
    columns = {"time": first_day + INDEX / rate / 86400, "x": SIGNAL}
    assert_unit_is_requested(columns)
    assert read_frame(columns, time_unit="d").rate == pytest.approx(rate, rel=1e-4)


@pytest.mark.parametrize(("seconds", "decimals"), [(60, 5), (300, 4), (600, 4), (3600, 3), (3600, 2)])
def test_rounded_day_numbers_are_not_seconds(seconds, decimals):
    assert_unit_is_requested({"time": np.round(45300 + INDEX * seconds / 86400, decimals), "x": SIGNAL})


def test_seconds_of_the_day_are_cleaned_without_a_rate():
    assert_unit_is_requested({"time": 43200 + INDEX / 30, "x": SIGNAL})


@pytest.mark.parametrize("name", ["time (s)", "time"])
def test_rate_resolves_regularly_missing_rows(name):
    rows = INDEX[INDEX % 20 != 0]
    columns = {name: rows / 100, "x": SIGNAL[rows]}
    assert "give --rate 100." in " ".join(read_frame(columns).notes)
    recording = read_frame(columns, rate=100)
    assert (recording.rate, len(recording.get_segments(0)[0])) == (pytest.approx(100), ROWS - 1)


@pytest.mark.parametrize(("name", "period"), [("theta (radians)", 2 * np.pi), ("WD (degrees_true)", 360)])
def test_spelled_out_angle_units(name, period):
    assert np.ptp(read_frame({name: period * ((INDEX + NOISE) / 200 % 1)}).values) > 9 * period


@pytest.mark.parametrize(("step", "rate"), [(0.01, 100), (1 / 128, 128), (0.1, 10), (1, None), (0.25, None)])
def test_round_steps_at_the_magnitude_of_day_numbers(step, rate):
    recording = read_frame({"time": 45352 + step * INDEX, "x": SIGNAL})
    assert recording.rate == (rate and pytest.approx(rate))


def test_long_recording_from_zero_is_not_in_days():
    assert read_frame({"time": np.arange(20 * ROWS), "x": np.tile(SIGNAL, 20)}).rate == 1


@pytest.mark.parametrize(
    ("name", "times", "rate"),
    [("time_ms", np.floor(INDEX * 1.25), 800), ("time (s)", np.float32(80000 + INDEX / 100), 100)],
)
def test_rounded_times_give_the_true_rate_and_no_gaps(name, times, rate):
    recording = read_frame({name: times, "x": SIGNAL})
    assert recording.rate == pytest.approx(rate, rel=1e-5)
    assert [len(segment) for segment in recording.get_segments(0)] == [ROWS]


def test_clock_takes_precedence_over_a_row_counter():
    times = 3600 + INDEX / 50 + 1e-3 * NOISE
    named = read_frame({"n": INDEX + 1, "acqtime": times, "x": SIGNAL})
    with pytest.raises(DenoiseError, match="--time 'acq' if it is, or --time 'n'"):
        read_frame(columns := {"n": INDEX + 1, "x": SIGNAL, "acq": times})
    for recording in named, read_frame(columns, time=("acq",)):
        assert (recording.channels, recording.rate) == (["x"], pytest.approx(50, rel=1e-3))
    assert read_frame(columns, time=("n",)).channels == ["x", "acq"]


def test_explicit_rate_name_takes_precedence(tmp_path):
    np.savez(tmp_path / "in.npz", rate=25, sr=48828, x=SIGNAL)
    assert read_file(tmp_path / "in.npz").rate == 48828


@pytest.mark.parametrize("scalars", [{"rate": 25}, {"fs": 100, "dT": 2.5}])
def test_ambiguous_rate_is_requested(tmp_path, scalars):
    np.savez(path := tmp_path / "in.npz", x=SIGNAL, **scalars)
    recording = read_file(path)
    assert (recording.rate, "--rate" in recording.notes[0]) == (None, True)
    with pytest.raises(DenoiseError, match="--rate"):
        read_file(path, needs_seconds=True)
    assert read_file(path, needs_seconds=True, rate=100).rate == 100


def test_detector_names_alone_are_not_strain(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.update({"L1": SIGNAL, "L2": -SIGNAL, "V1/volts": 2 * SIGNAL})
        file.attrs["sample_rate"] = 5000
    recording = read_file(tmp_path / "in.h5")
    assert (recording.channels, recording.rate) == (["L1", "L2", "V1/volts"], 5000)
