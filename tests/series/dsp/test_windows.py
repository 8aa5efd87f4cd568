import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from denoise.series.dsp.windows import apply_in_windows, apply_to_odd_and_even

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
VALUES = np.random.default_rng(0).standard_normal(900)


@quick
@given(size=st.integers(1, 900), window=st.integers(2, 200), start=st.integers(0, 10**6))
def test_an_identity_model_returns_its_input(size, window, start):
    def identity(windows):
        assert windows.shape[1] == window
        return windows

    np.testing.assert_allclose(
        apply_in_windows(identity, VALUES[:size], window, start), VALUES[:size], atol=1e-12
    )


@quick
@given(window=st.integers(2, 100), first=st.integers(0, 400), halves=st.booleans())
def test_a_chunk_with_context_equals_the_whole(window, first, halves):
    def sum_in_windows(values, start):
        return apply_in_windows(lambda windows: windows.cumsum(axis=1), values, window, start)

    def run(values, start):
        return (
            apply_to_odd_and_even(sum_in_windows, values, start) if halves else sum_in_windows(values, start)
        )

    context = window * (1 + halves) + 1
    np.testing.assert_allclose(
        run(VALUES[first:], first)[context:], run(VALUES, 0)[first + context :], atol=1e-9
    )


@quick
@given(size=st.integers(1, 50))
def test_halves_are_interleaved_with_no_shift_in_time(size):
    ramp = np.arange(size, dtype=float)
    merged = apply_to_odd_and_even(lambda half, start: half, ramp)
    assert merged.size == size
    np.testing.assert_allclose(merged[1:-1], ramp[1:-1])


def test_the_two_halves_are_averaged():
    np.testing.assert_allclose(apply_to_odd_and_even(lambda half, start: half, np.tile([1.0, 3.0], 5)), 2)
