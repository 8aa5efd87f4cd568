"""Classification metrics of `scores` (n,) against boolean `labels` (n,).

Scores are ranked directly. A sigmoid would make large logits tie.
"""

import numpy as np
from scipy import stats


def compute_auc(scores: np.ndarray, labels: np.ndarray) -> float:
    """Return the area under the ROC curve. A tie counts as half."""
    positives, negatives = labels.sum(), (~labels).sum()
    wins = stats.rankdata(scores)[labels].sum() - positives * (positives + 1) / 2
    return float(wins / (positives * negatives))


def compute_auc_interval(scores: np.ndarray, labels: np.ndarray, resamples: int = 500) -> tuple[float, float]:
    """Return the 95% percentile bootstrap interval of the AUC, from `resamples` stratified resamples."""
    rng = np.random.default_rng(0)
    positives, negatives = scores[labels], scores[~labels]
    ordered = np.arange(len(scores)) < len(positives)
    draws = [
        compute_auc(
            np.concatenate([rng.choice(positives, len(positives)), rng.choice(negatives, len(negatives))]),
            ordered,
        )
        for _ in range(resamples)
    ]
    low, high = np.quantile(draws, [0.025, 0.975])
    return float(low), float(high)


def compute_accuracy(logits: np.ndarray, labels: np.ndarray) -> float:
    """Return the fraction of samples that are classified correctly at a logit of 0."""
    return float(np.mean((logits > 0) == labels))


def compute_threshold(scores: np.ndarray, labels: np.ndarray, rate: float) -> float:
    """Return the score that at most the fraction `rate` of the negatives exceeds."""
    return float(np.quantile(scores[~labels], 1 - rate, method="inverted_cdf"))


def compute_true_positive_rate(scores: np.ndarray, labels: np.ndarray, rate: float) -> float:
    """Return the fraction of positives that are detected at the false positive rate `rate`."""
    return float(np.mean(scores[labels] > compute_threshold(scores, labels, rate)))
