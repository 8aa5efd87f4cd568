import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from denoise import DenoiseError
from denoise.data.base import SPLITS
from denoise.series.data.pairs import CleanPairs, OddEvenPairs, PeriodicPairs
from denoise.series.segments import Series

quick = settings(max_examples=30, derandomize=True, deadline=None, database=None)
gaps = st.lists(st.integers(1, 2000), max_size=3, unique=True).map(sorted)


def make_ramp(size, cuts=(), period=None):
    return Series(np.split(np.arange(size, dtype=float), cuts), 1.0, "", period)


def draw_checked_pairs(data):
    for split in SPLITS:
        indices = data.draw_indices(split, 40, np.random.default_rng(0))
        first, last = indices.min(axis=(0, 2)), indices.max(axis=(0, 2))
        assert data.bounds[split][0] <= first.min() <= last.max() < data.bounds[split][1]
        np.testing.assert_array_equal(
            *(np.searchsorted(data.edges, index, "right") for index in (first, last))
        )
        yield indices


@quick
@given(period=st.floats(2.5, 120), window=st.integers(2, 150), cuts=gaps)
def test_periodic_pairs_lie_two_or_more_whole_cycles_apart(period, window, cuts):
    data = PeriodicPairs(source=make_ramp(5000, cuts, period), window=window, batch_size=4)
    for inputs, targets in draw_checked_pairs(data):
        assert np.all(np.diff(inputs) == 1)
        cycles = np.round((targets - inputs) / period)
        assert np.abs(targets - inputs - cycles * period).max() <= 0.5 + 1e-9
        assert np.abs(cycles).min() >= 2


@quick
@given(window=st.integers(2, 200), cuts=gaps)
def test_odd_even_pairs_are_neighbours_in_both_orders(window, cuts):
    data = OddEvenPairs(source=make_ramp(5000, cuts), window=window, batch_size=4)
    for inputs, targets in draw_checked_pairs(data):
        assert np.all(np.diff(inputs) == 2)
        assert set(np.unique(targets - inputs)) == {-1, 1}


def test_k_runs_from_two_to_the_cycles_less_one_in_both_orders():
    data = PeriodicPairs(source=make_ramp(1300, period=100), window=100, test_share=0, batch_size=4)
    assert data.bounds["train"] == (0, 1000)
    inputs, targets = data.draw_indices("train", 500, np.random.default_rng(0))
    assert set(np.unique(targets - inputs) // 100) == {*range(-9, -1), *range(2, 10)}


def test_paper_simulation_is_split_80_to_20():
    data = PeriodicPairs(batch_size=4)
    assert (data.bounds["test"], data.period) == ((120_000, 150_000), 1500)
    assert np.std(data.values - data.series.truth) == pytest.approx(np.hypot(0.2, 0.1), rel=0.02)


def test_the_test_split_has_no_effect_on_a_training_batch():
    values = np.random.default_rng(0).standard_normal(5000)
    changed = values + 100 * (np.arange(5000) >= 4000)
    one, other = (
        PeriodicPairs(source=Series([v], 1.0, "", 50.0), window=50, batch_size=4).load_training_batch(3)
        for v in (values, changed)
    )
    torch.testing.assert_close(one, other, rtol=0, atol=0)


def test_clean_targets_are_the_truth_in_the_input_s_units():
    data = CleanPairs(samples=15_000, batch_size=32)
    batch = data.load_training_batch(0)
    noise = (batch["input"] - batch["target"]) * data.preprocessing.scale
    assert noise.std() == pytest.approx(np.hypot(0.2, 0.1), rel=0.05)
    assert batch["target"].diff().abs().max() < 0.02


def test_a_file_gives_its_rate_and_its_period_is_found(tmp_path):
    time = np.arange(6000) / 4
    noisy = np.sign(np.sin(2 * np.pi * time / 20.3)) + 0.3 * np.random.default_rng(0).standard_normal(6000)
    np.savetxt(tmp_path / "a.csv", np.c_[time, noisy], delimiter=",", header="time,x", comments="")
    data = PeriodicPairs(root=str(tmp_path / "a.csv"), window=100, batch_size=4)
    assert data.period == pytest.approx(81.2, abs=0.02)
    assert (data.preprocessing.rate, data.series.truth) == (pytest.approx(4), None)
    assert data.fingerprint()


def test_training_file_is_read_in_the_given_encoding(tmp_path):
    values, path = np.random.default_rng(0).standard_normal(1000), tmp_path / "a.csv"
    np.savetxt(path, values, header="a (µm/s²)", comments="", encoding="cp1252")
    with pytest.raises(DenoiseError, match=r"\+data\.encoding=cp1252"):
        OddEvenPairs(root=str(path), window=20, batch_size=4)
    data = OddEvenPairs(root=str(path), column="a (µm/s²)", encoding="cp1252", window=20, batch_size=4)
    np.testing.assert_allclose(data.values, values)


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (OddEvenPairs, {"samples": 4000}, "3,000 samples without a gap"),
        (OddEvenPairs, {"source": "lisa"}, "paper, taiji, gracefo"),
        (PeriodicPairs, {"source": "gracefo", "samples": 20_000}, "No period"),
        (CleanPairs, {"root": "a.csv"}, "needs the truth"),
    ],
)
def test_invalid_argument_error_gives_cause(kind, arguments, message):
    with pytest.raises(DenoiseError, match=message):
        kind(batch_size=4, **arguments)
