import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from denoise.mergers.search.background import (
    SCORE_GRID,
    SECONDS_PER_DAY,
    collect_slide_triggers,
    estimate_background,
)


def build_chunk(rows, thresholds, seconds=100.0):
    """Rows of slide, time, time in L1 and score."""
    table = pd.DataFrame(rows, columns=["slide", "time", "time_L1", "score"])
    return collect_slide_triggers(table, np.array(thresholds, float), seconds)


def estimate_from_chunks(*chunks):
    scores = np.concatenate([chunk.event_scores for chunk in chunks])
    return estimate_background(lambda: chunks, scores, sum(chunk.seconds for chunk in chunks))


def test_score_above_all_slides_gets_an_upper_bound():
    background = estimate_from_chunks(
        build_chunk([(1, 5, 9, score) for score in (1.0, 3.0, 2.0)], [-9, -9], 8640)
    )
    rates, is_upper_bound = background.get_rates(np.array([9.0, 2.5, 0]))
    assert rates == pytest.approx([10, 20, 40])
    assert is_upper_bound.tolist() == [True, False, False]
    assert background.get_threshold(20) == pytest.approx(2, abs=0.011)
    assert background.get_threshold(5) == np.inf
    assert background.to_table()["false_alarms_per_day"].tolist() == pytest.approx([40, 30, 20, 10])


@given(st.integers(0, 999))
def test_each_score_counts_only_slides_that_are_complete_there(seed):
    rng = np.random.default_rng(seed)
    slides = [(seconds, threshold) for seconds in (30.0, 200.0) for threshold in rng.uniform(0, 4, 5)]
    slide_scores = [
        threshold + rng.exponential(1, rng.poisson(seconds * np.exp(-threshold)))
        for seconds, threshold in slides
    ]
    chunks = [
        build_chunk([(1, 0, 9, score) for score in scores] + [(0, 0, 0, -1.0)], [-2, threshold], seconds)
        for (seconds, threshold), scores in zip(slides, slide_scores, strict=True)
    ]
    background = estimate_from_chunks(*chunks)
    for index in rng.choice(np.flatnonzero((SCORE_GRID > 0) & (SCORE_GRID < 8)), 20):
        complete = [n for n, (_, threshold) in enumerate(slides) if threshold <= SCORE_GRID[index]]
        assert background.louder_counts[index] == sum(
            (slide_scores[n] >= SCORE_GRID[index]).sum() for n in complete
        )
        assert background.seconds[index] == pytest.approx(sum(slides[n][0] for n in complete))


@pytest.mark.parametrize(("event_score", "louder_count"), [(25.0, 1), (12.0, 101)])
def test_only_confident_events_are_removed_from_the_background(event_score, louder_count):
    zero_lag = [(0, 50, 50, event_score), (0, 20, 20, 7.0)]
    slide_triggers = [(n, *((50.1, 80) if n % 2 else (80, 49.9)), 15.0) for n in range(1, 101)]
    background = estimate_from_chunks(build_chunk([*zero_lag, *slide_triggers, (3, 10, 70, 8.0)], [0] * 201))
    live_fraction = 0.98**2 if event_score > 15 else 1
    assert background.confident_score == (event_score if event_score > 15 else np.inf)
    (rate,), _ = background.get_rates(np.array([7.0]))
    assert rate == pytest.approx((louder_count + 1) * SECONDS_PER_DAY / (200 * 100 * live_fraction))


def test_event_remains_in_its_own_background():
    background = estimate_from_chunks(build_chunk([(0, 50, 50, 20.0), (1, 50, 70, 21.0)], [0] * 1001))
    rates, is_upper_bound = background.get_rates(np.array([20.0]))
    assert (background.confident_score, rates[0], is_upper_bound[0]) == (
        20,
        pytest.approx(2 * SECONDS_PER_DAY / 1e5),
        False,
    )
