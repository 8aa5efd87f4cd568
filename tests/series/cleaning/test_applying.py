"""Gaps, chunks, days and jitter, with a moving average for a cleaner so that the right answer is known."""

import numpy as np
import pytest
from scipy.ndimage import uniform_filter1d

from denoise.series.cleaning import applying
from denoise.series.cleaning.applying import apply_cleaner, get_leading_rows
from denoise.series.io.base import Recording
from denoise.series.io.sampling import measure_timeline

NOISE = np.random.default_rng(0).normal(size=9000)
TIMES = np.arange(9000.0)


class Average:
    context = 16

    def __init__(self, bias_per_call=0.0):
        self.bias_per_call, self.calls = bias_per_call, 0

    def require_rate(self, rate):
        pass

    def clean_and_assess(self, channel, values, start, full_scale):
        self.calls += 1
        return uniform_filter1d(values, 15) + self.bias_per_call * self.calls, None


def make_recording(times, values):
    return Recording("in", ["x"], values[:, None], measure_timeline(times, 1.0, None, str), print)


def clean_at_once(cleaner, times, values):
    return apply_cleaner(cleaner, make_recording(times, values))[0][:, 0]


def clean_by_day(cleaner, times, values):
    days = [make_recording(*pair) for pair in zip(np.split(times, 3), np.split(values, 3), strict=True)]
    overlap_state, parts = None, []
    for day, following in zip(days, [*days[1:], None], strict=True):
        part, overlap_state, _ = apply_cleaner(
            cleaner, day, overlap_state, following and get_leading_rows(following, cleaner)
        )
        parts.append(part[:, 0])
    return np.concatenate(parts)


def clean_by_chunk(cleaner, times, values):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(applying, "CHUNK_SAMPLES", 2500)
        return clean_at_once(cleaner, times, values)


@pytest.mark.parametrize("apply", [clean_by_day, clean_by_chunk])
def test_chunked_cleaning_equals_cleaning_at_once(apply):
    np.testing.assert_allclose(apply(Average(), TIMES, NOISE), uniform_filter1d(NOISE, 15), atol=1e-12)


@pytest.mark.parametrize("apply", [clean_by_day, clean_by_chunk])
def test_differing_chunks_are_crossfaded(apply):
    cleaned = apply(Average(bias_per_call=1), TIMES, np.zeros(9000))
    assert np.ptp(cleaned) >= 2
    assert np.abs(np.diff(cleaned)).max() < 0.002


@pytest.mark.parametrize("apply", [clean_at_once, clean_by_day])
def test_nothing_is_smoothed_across_a_gap_and_missing_stays_missing(apply):
    values = np.repeat([0.0, 5, 9], 3000)
    values[[7, 3100]] = values[5996:6000] = np.nan
    np.testing.assert_allclose(apply(Average(), TIMES + 10 * (TIMES >= 3000), values), values)


@pytest.mark.parametrize("sampling_jitters", [True, False])
def test_jitter_is_corrected_only_if_the_sampling_jitters(sampling_jitters):
    times = TIMES + np.random.default_rng(1).uniform(-0.4, 0.4, 9000)
    truth = 0.1 * (times if sampling_jitters else TIMES)
    error = (clean_at_once(Average(), times, truth + 0.005 * NOISE) - truth)[20:-20]
    assert error.std() < 0.35 * 0.1 * (times - TIMES).std()
