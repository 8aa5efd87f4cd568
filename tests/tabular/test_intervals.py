import numpy as np
import pytest

from denoise.tabular.intervals import estimate_interval


@pytest.mark.parametrize("rate", [128, 300, 400, 512, 600, 667, 750, 800, 960, 1024])
@pytest.mark.parametrize("gap_length", [0, 50])
def test_millisecond_timestamps_give_the_true_rate_and_only_true_gaps(rate, gap_length):
    indices = np.delete(np.arange(3000), slice(700, 700 + gap_length))
    intervals = np.diff(np.round(indices / rate, 3))
    interval, gap_ratio = estimate_interval(intervals)
    assert 1 / interval == pytest.approx(rate, rel=1e-3)
    assert np.count_nonzero(intervals > gap_ratio * interval) == bool(gap_length)


@pytest.mark.parametrize("drop_fraction", [0.002, 0.02, 0.2, 0.35])
def test_randomly_dropped_samples_are_not_rounding(drop_fraction):
    for rng in map(np.random.default_rng, range(20)):
        times = np.flatnonzero(rng.random(2000) > drop_fraction) * 1.0
        assert estimate_interval(np.diff(times)) == (1, 1.5)
