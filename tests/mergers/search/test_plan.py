import math

import igwn_segments as segments
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from denoise.mergers.search.chunk import MAX_CHUNK_SECONDS
from denoise.mergers.search.plan import (
    MIN_SECONDS_AFTER,
    MIN_SECONDS_BEFORE,
    compute_slide_count,
    find_coincident_times,
    plan_jobs,
)

GPS, ALL_TIME = 1_300_000_000, segments.segment(-math.inf, math.inf)
SPANS = st.lists(st.tuples(st.integers(0, 2000), st.integers(4, 1500)), min_size=1, max_size=4).map(
    lambda pairs: segments.segmentlist(
        segments.segment(GPS + start, GPS + start + length) for start, length in pairs
    ).coalesce()
)


def plan_for_spans(spans):
    return plan_jobs(find_coincident_times({"H1": spans, "L1": spans}, ALL_TIME))


@given(SPANS, SPANS, SPANS, st.integers(0, 99))
def test_each_coincident_time_is_in_one_job_with_virgo_where_available(h1, l1, v1, seed):
    time_range = segments.segment(GPS + 100.3, math.inf)
    jobs = plan_jobs(find_coincident_times({"H1": h1, "L1": l1, "V1": v1}, time_range))

    def is_searchable(spans, time):
        return any(start + MIN_SECONDS_BEFORE <= time < end - MIN_SECONDS_AFTER for start, end in spans)

    assert all(0 < job.seconds <= MAX_CHUNK_SECONDS for job in jobs)
    for time in GPS + np.random.default_rng(seed).uniform(0, 3500, 50):
        covering = [job for job in jobs for span in job.spans if time in span]
        assert len(covering) == (is_searchable(h1, time) and is_searchable(l1, time) and time in time_range)
        assert all(len(job.detectors) == 2 + is_searchable(v1, time) for job in covering)


@given(SPANS)
def test_chunks_have_a_minimum_length(spans):
    seconds = [job.seconds for job in plan_for_spans(spans)]
    assert min(seconds) >= min(sum(seconds), MAX_CHUNK_SECONDS / 2 - 0.01)


def test_gap_changes_only_nearby_jobs():
    contiguous = segments.segmentlist([segments.segment(GPS, GPS + 100_000)])
    with_gap = contiguous - segments.segmentlist([segments.segment(GPS + 5000, GPS + 5032)])
    assert len(set(plan_for_spans(with_gap)) - set(plan_for_spans(contiguous))) <= 6


def test_long_chunks_compensate_for_the_slide_limit_of_short_ones():
    assert compute_slide_count(1000, [100, 100], int) == 5
    assert compute_slide_count(1000, [2, 100], int) == 10
    assert compute_slide_count(1e9, [2, 100], int) == 100
    assert compute_slide_count(0, [2, 100], int) == 0
