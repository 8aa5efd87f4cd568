"""Column classification and sample masking, which are independent of the format."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from denoise import DenoiseError
from denoise.series.io.options import ReadOptions
from denoise.series.io.recording import open_data

ROWS = 2000
INDEX = np.arange(ROWS)
TIMES = INDEX / 100
WAVE = np.sin(TIMES * 3)


def open_columns(cells, **options):
    return open_data(pd.DataFrame({"time": TIMES} | cells), "in", ReadOptions(**options))


def draw_noise(rng, size=1.0):
    return rng.normal(0, size, ROWS)


def draw_runs(rng, values, mean_length):
    return rng.choice(values, ROWS)[np.cumsum(rng.random(ROWS) < 1 / mean_length) % ROWS]


NOT_MEASURED = {
    "devices": lambda rng: rng.choice([101, 205, 317, 422], ROWS, p=[0.1, 0.5, 0.3, 0.1]),
    "numbered devices": lambda rng: rng.integers(10, 22, ROWS),
    "devices in turn": lambda rng: rng.permutation(900)[:30][INDEX % 30],
    "activities": lambda rng: draw_runs(rng, range(6), 3),
    "many activities": lambda rng: draw_runs(rng, range(40), 12),
    "gains": lambda rng: draw_runs(rng, [0.5, 1.0, 2.0, 8.0], 3),
    "bytes": lambda rng: rng.integers(0, 256, ROWS),
    "words": lambda rng: rng.integers(0, 2**32, ROWS),
    "bit fields": lambda rng: rng.choice([0, 1, 4, 5, 64, 128], ROWS, p=[0.7, 0.1, 0.05, 0.05, 0.05, 0.05]),
    "packets": lambda rng: np.cumsum(rng.choice([1, 2, 3], ROWS)) % 256,
    "nanoseconds": lambda rng: (INDEX * 10**8 + rng.integers(0, 10**6, ROWS)) % 10**9,
    "a jittered clock": lambda rng: 5000 + 1000 * TIMES + rng.uniform(0, 3, ROWS),
    "ticks of a crystal": lambda rng: 32768 * TIMES + rng.uniform(0, 20, ROWS),
    "times of arrival": lambda rng: 1.7e9 + TIMES + draw_noise(rng, 0.01),
    "a slow sensor": lambda rng: np.repeat(draw_noise(rng), 10)[:ROWS],
}
MEASURED = {
    "counts at rest": lambda rng: np.rint(512 + draw_noise(rng, 20)),
    "coarse counts at rest": lambda rng: np.rint(512 + draw_noise(rng, 0.8)),
    "scaled counts at rest": lambda rng: np.round(0.0039 * np.rint(256 + draw_noise(rng)), 3),
    "whole scaled counts": lambda rng: np.rint(3.9 * np.rint(256 + draw_noise(rng))),
    "photons": lambda rng: rng.poisson(8, ROWS),
    "a fast tone": lambda rng: np.rint(900 * np.sin(1.6 * INDEX) + draw_noise(rng, 9)),
    "a coarse wave": lambda rng: np.rint(20 + 4 * WAVE + draw_noise(rng, 0.3)),
    "a square wave": lambda rng: np.rint(100 + 50 * np.sign(WAVE) + draw_noise(rng, 0.7)),
    "a ramp": lambda rng: 100 * TIMES + draw_noise(rng, 0.5),
    "even noise": lambda rng: rng.random(ROWS),
}


@pytest.mark.parametrize("kind", [*NOT_MEASURED, *MEASURED])
def test_columns_are_classified_by_their_values(kind):
    for rng in map(np.random.default_rng, range(8)):
        values = (NOT_MEASURED | MEASURED)[kind](rng)
        recording = open_columns({"a": WAVE + draw_noise(rng), "h": values}).recordings[0]
        assert recording.channels == ["a", "h"][: 1 + (kind in MEASURED)]
        assert np.isnan(recording.values).mean() == 0


def test_short_names_are_not_time_columns_if_there_is_one():
    rng = np.random.default_rng(0)
    ramps = {name: 5 * TIMES + draw_noise(rng, 0.01) for name in ("t", "T", "h", "d", "s", "min")}
    recording = open_columns(ramps).recordings[0]
    assert (recording.channels, recording.rate) == (list(ramps), pytest.approx(100))


def test_compact_dates_have_no_gaps():
    digits = pd.date_range("2024-02-20", periods=ROWS, freq="30min").strftime("%Y%m%d%H%M").astype(int)
    recording = open_columns({"time": digits, "x": WAVE}).recordings[0]
    assert (recording.rate, len(recording.get_segments(0))) == (pytest.approx(1 / 1800), 1)


def test_checksum_is_excluded_by_name_unless_selected():
    counts = np.rint(100 * WAVE + draw_noise(np.random.default_rng(0))) + 200
    columns = {"x": counts, "CRC": counts + 7}
    assert open_columns(columns).recordings[0].channels == ["x"]
    assert open_columns(columns, columns=("crc",)).recordings[0].channels == ["CRC"]


@pytest.mark.parametrize("marker", [-9999, -999.9, 9.9e37, -32768, 65535, -127, 0, 85])
@pytest.mark.parametrize("fraction", [0.002, 0.6])
def test_markers_are_masked_and_unchanged(marker, fraction):
    rng = np.random.default_rng(0)
    marked = np.isin(INDEX, rng.choice(ROWS, int(fraction * ROWS), replace=False))
    values = np.where(marked, marker, 20 + WAVE + draw_noise(rng, 0.1)).astype(np.float32)
    data = open_columns({"x": values})
    np.testing.assert_array_equal(np.isnan(data.recordings[0].values[:, 0]), marked)
    result = data.rebuild([data.recordings[0].values + 1]).x
    np.testing.assert_array_equal(result, np.where(marked, values, values + 1))


def test_missing_option_adds_or_disables_markers():
    values = WAVE + draw_noise(np.random.default_rng(0), 0.1)
    values[[5, 50]], values[70] = -1, -9999
    for missing, masked in [(None, [70]), (("-1",), [5, 50, 70]), ((), [])]:
        recording = open_columns({"x": values}, missing=missing).recordings[0]
        assert np.flatnonzero(np.isnan(recording.values)).tolist() == masked


def test_impacts_are_neither_markers_nor_wrapped_angles():
    values = 1 + draw_noise(np.random.default_rng(0), 0.02)
    values[::400] += 5.2
    np.testing.assert_array_equal(open_columns({"x": values}).recordings[0].values[:, 0], values)


@pytest.mark.parametrize("held", [slice(700, 1300), slice(0, 1950), slice(500, 506)], ids=str)
@pytest.mark.parametrize("scale", [1, 1000])
def test_held_values_are_masked(held, scale):
    values = np.round(scale * (WAVE + draw_noise(np.random.default_rng(0), 0.2)), 3 * (scale == 1))
    values[held] = values[held.start]
    masked = np.isnan(open_columns({"x": values}).recordings[0].values[:, 0])
    np.testing.assert_array_equal(np.flatnonzero(masked), INDEX[held])


def test_clipped_samples_are_masked_and_bound_the_output():
    values = np.round(2 * WAVE + draw_noise(np.random.default_rng(0), 0.2), 3).clip(-1.5, 1.7)
    data = open_columns({"x": values})
    np.testing.assert_array_equal(np.isnan(data.recordings[0].values[:, 0]), np.isin(values, [-1.5, 1.7]))
    np.testing.assert_array_equal(
        data.rebuild([2 * data.recordings[0].values]).x, (2 * values).clip(-1.5, 1.7)
    )


@given(st.floats(0.25, 3), st.floats(0, 30), st.integers(0, 99))
def test_repeats_of_a_coarse_sensor_are_rarely_masked(size, swing, seed):
    rng = np.random.default_rng(seed)
    values = np.rint(500.3 + swing * np.sin(np.arange(20_000) / 900) + rng.normal(0, size, 20_000))
    recording = open_data(values, "in", ReadOptions(columns=(0,))).recordings[0]
    assert np.isnan(recording.values).mean() < 0.01


def test_real_recordings_lose_no_sample(real_data):
    for path in sorted((real_data / "real_series").glob("*.npz")):
        with np.load(path) as case:
            for values in (case["truth"] + case["noise"], case["truth"], case["noise"], case["quiet"]):
                screened = open_data(values, path.name, ReadOptions()).recordings[0].values
                np.testing.assert_array_equal(screened, values.reshape(len(values), -1), path.name)


@pytest.mark.parametrize(("start", "turn"), [(0, 360), (-180, 360), (0, 2 * np.pi), (-np.pi, 2 * np.pi)])
@pytest.mark.parametrize("turns", [0, 7])
def test_angle_is_unwrapped_and_rewrapped(start, turn, turns):
    unwrapped = start + turn * (turns * INDEX / ROWS + draw_noise(np.random.default_rng(0), 0.005))
    data = open_columns({"x": (unwrapped - start) % turn + start})
    screened = data.recordings[0].values
    np.testing.assert_allclose(screened[:, 0] - screened[0, 0], unwrapped - unwrapped[0], atol=1e-9)
    np.testing.assert_allclose(
        data.rebuild([screened + turn / 4]).x, (unwrapped + turn / 4 - start) % turn + start
    )


@pytest.mark.parametrize("labels", [(1, 2), ("left", "right")])
def test_interleaved_sensors_need_the_by_option(labels):
    values = np.where(INDEX % 2, 0.3, -0.3) * WAVE + draw_noise(np.random.default_rng(0), 0.1)
    columns = {"which": np.array(labels)[INDEX % 2], "x": values}
    with pytest.raises(DenoiseError, match="--by 'which'"):
        open_columns(columns)
    assert len(open_columns(columns, by=()).recordings) == 1

    data = open_columns(columns, by=("which",))
    assert [(each.part, each.rate) for each in data.recordings] == [
        (f"which {label}", pytest.approx(50)) for label in labels
    ]
    result = data.rebuild([each.values + shift for shift, each in enumerate(data.recordings)])
    np.testing.assert_allclose(result.x, values + INDEX % 2)


def test_concatenated_sensors_share_a_model_only_with_similar_noise():
    values, second = draw_noise(np.random.default_rng(0)), INDEX >= 1000
    columns = {"time": TIMES % 10, "run": second * 1}
    assert len(open_columns(columns | {"x": values}).recordings[0].get_segments(0)) == 2
    with pytest.raises(DenoiseError, match="--by 'run'"):
        open_columns(columns | {"x": np.where(second, 9, 1) * values})
