"""Statistics of several raters' answers. A table is items x raters, with NaN for a missing answer."""

import numpy as np
from numpy.typing import NDArray
from scipy import stats


def compute_krippendorff_alpha(answers: NDArray, *, is_ordinal: bool) -> float:
    """Compute the agreement beyond chance: 1 is perfect. It is NaN if no item has two answers or none differ.

    The ordinal distance of two values is the squared difference of their mid-ranks.
    """
    answers = answers[np.isfinite(answers).sum(axis=1) > 1]
    values = np.unique(answers[np.isfinite(answers)])
    if len(values) < 2:
        return np.nan
    counts = (answers[:, :, None] == values).sum(axis=1)
    totals = counts.sum(axis=0)
    ranks = totals.cumsum() - totals / 2
    distances = (ranks[:, None] - ranks) ** 2 if is_ordinal else 1 - np.eye(len(values))
    observed = (((counts @ distances) * counts).sum(axis=1) / (counts.sum(axis=1) - 1)).sum()
    expected = totals @ distances @ totals / (totals.sum() - 1)
    return float(1 - observed / expected)


def estimate_proportion(is_correct: NDArray, chance: float) -> tuple[float, float, float, float]:
    """Return the mean of the items' proportions, its 95% interval, and a one-sided p value against `chance`.

    Answers to one item are correlated, so the Clopper-Pearson interval uses an effective sample size: that
    which gives the variance between items, within the number of items and the number of answers.
    """
    proportions = _compute_item_means(is_correct)
    if not len(proportions):
        return np.nan, np.nan, np.nan, np.nan
    mean = float(proportions.mean())
    size = len(proportions)
    if np.ptp(proportions) > 0:
        size = np.clip(mean * (1 - mean) / stats.sem(proportions) ** 2, size, np.isfinite(is_correct).sum())
    successes = mean * size
    high = stats.beta.ppf(0.975, successes + 1, size - successes) if mean < 1 else 1
    if mean == 0:
        return mean, 0, float(high), 1
    lower_bound = stats.beta(successes, size - successes + 1)
    return mean, float(lower_bound.ppf(0.025)), float(high), float(lower_bound.cdf(chance))


def estimate_mean(answers: NDArray) -> tuple[float, float, float]:
    """Return the mean of the items' means, and its 95% t interval, which is NaN if they are all equal."""
    means = _compute_item_means(answers)
    if not len(means):
        return np.nan, np.nan, np.nan
    margin = stats.t.ppf(0.975, len(means) - 1) * stats.sem(means) if np.ptp(means) > 0 else np.nan
    return float(means.mean()), float(means.mean() - margin), float(means.mean() + margin)


def _compute_item_means(answers: NDArray) -> NDArray:
    return np.nanmean(answers[np.isfinite(answers).any(axis=1)], axis=1)
