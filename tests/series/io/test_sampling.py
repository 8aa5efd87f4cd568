import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from denoise import DenoiseError
from denoise.series.io.sampling import (
    MAX_BRIDGED_SAMPLES,
    make_uniform_timeline,
    measure_timeline,
    split_at_gaps,
)


def get_segment_lengths(timeline):
    return [len(segment.samples) for segment in split_at_gaps(timeline, np.zeros(len(timeline.times)))]


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 199), st.integers(1, 8), st.booleans()), max_size=6), st.booleans())
def test_segments_cover_each_row_once_and_interpolate_only_short_dropouts(dropouts, newest_first):
    values, kept = np.arange(200.0), np.ones(200, bool)
    for start, length, row_is_absent in dropouts:
        kept[start : start + length] &= not row_is_absent
        values[start : start + length] = np.nan
    order = np.flatnonzero(kept)[:: -1 if newest_first else 1]
    values = values[order]

    segments = split_at_gaps(measure_timeline(order / 50, 1.0, None, str), values)

    assert sorted(np.concatenate([segment.rows for segment in segments])) == list(np.flatnonzero(values >= 0))
    assert len(segments) == 1 + np.sum(np.diff(np.sort(values[values >= 0])) > MAX_BRIDGED_SAMPLES + 1)
    for segment in segments:
        np.testing.assert_array_equal(segment.samples[segment.grid_indices], values[segment.rows])
        np.testing.assert_allclose(np.diff(segment.samples), 1)


@pytest.mark.parametrize("jitter", [0.1, 0.25, 0.45])
def test_jitter_and_gaps_do_not_bias_the_rate(jitter):
    grid_indices = np.delete(np.arange(2000), slice(500, 520))
    times = (grid_indices + np.random.default_rng(0).uniform(-jitter, jitter, len(grid_indices))) / 100
    timeline = measure_timeline(times, 1.0, None, str)
    assert timeline.rate == pytest.approx(100, rel=2e-3)
    assert get_segment_lengths(timeline) == [500, 1480]


def test_a_clock_that_restarts_is_a_gap():
    assert get_segment_lengths(measure_timeline(np.arange(100.0) % 60, 1.0, None, str)) == [60, 40]


@pytest.mark.parametrize(
    ("times", "unit"),
    [
        (np.arange(1000) * 100.0, None),
        (np.arange(3, 1003) // 10 * 1.0, 1.0),
        (np.arange(1000) // 8 * 0.8 + np.arange(1000) % 8 * 1e-3, 1.0),
    ],
    ids=["unstated unit", "coarse clock", "bursts"],
)
def test_explicit_rate_overrides_coarse_times(times, unit):
    timeline = measure_timeline(times, unit, 10, str)
    assert (timeline.rate, get_segment_lengths(timeline)) == (pytest.approx(10, rel=0.01), [1000])


def test_a_rate_that_contradicts_the_times_is_refused():
    with pytest.raises(DenoiseError, match=r"give 10 Hz.*not 50 Hz"):
        measure_timeline(np.arange(100) / 10, 1.0, 50, str)


def test_empty_channel_has_no_segments():
    assert split_at_gaps(make_uniform_timeline(3, None), np.full(3, np.nan)) == []


def test_random_dropouts_are_filled_at_the_noise_level_and_gaps_are_not():
    rng = np.random.default_rng(0)
    values = np.where(rng.random(4000) < 0.5, np.nan, rng.normal(0, 3, 4000))
    values[2000:2025] = np.nan
    first, _ = split_at_gaps(make_uniform_timeline(4000, None), values)
    np.testing.assert_array_equal(first.samples[first.grid_indices], values[first.rows])
    off_line = first.samples - np.interp(
        np.arange(len(first.samples)), first.grid_indices, values[first.rows]
    )
    assert off_line[off_line != 0].std() == pytest.approx(3, rel=0.15)
