import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score, roc_curve

from denoise.mergers.metrics import compute_auc, compute_auc_interval, compute_true_positive_rate


@given(st.integers(0, 999), st.integers(4, 400), st.sampled_from([0, 1, 8]), st.sampled_from([1, 1e4]))
def test_metrics_match_scikit_learn_with_ties_and_huge_logits(seed, size, digits, scale):
    labels = np.arange(size) % 3 == 0
    scores = (np.random.default_rng(seed).normal(labels).round(digits) + 5) * scale
    assert compute_auc(scores, labels) == pytest.approx(roc_auc_score(labels, scores))
    false_alarms, found, _ = roc_curve(labels, scores, drop_intermediate=False)
    assert compute_true_positive_rate(scores, labels, 0.013) == pytest.approx(
        found[false_alarms <= 0.013].max()
    )


def test_interval_is_as_wide_as_the_scatter_between_test_sets():
    labels = np.arange(600) % 2 == 0
    draws = np.random.default_rng(0).normal(labels, size=(300, 600))
    low, high = compute_auc_interval(draws[0], labels)
    assert low < compute_auc(draws[0], labels) < high
    assert high - low == pytest.approx(3.92 * np.std([compute_auc(draw, labels) for draw in draws]), rel=0.2)
