import numpy as np
import pytest
from scipy import stats

from clinical_topics.metrics.agreement import compute_krippendorff_alpha, estimate_mean, estimate_proportion


def compute_alpha_by_pairs(answers, is_ordinal):
    """Follow the definition: the mean distance within items, over that between any two answers."""
    items = [row[np.isfinite(row)] for row in answers if np.isfinite(row).sum() > 1]
    values = np.concatenate(items)

    def sum_distances(sample):
        if not is_ordinal:
            return (sample[:, None] != sample).sum()
        ranks = np.array([stats.rankdata(values)[values == value][0] for value in sample])
        return ((ranks[:, None] - ranks) ** 2).sum()

    observed = sum(sum_distances(item) / (len(item) - 1) for item in items)
    return 1 - observed / (sum_distances(values) / (len(values) - 1))


@pytest.mark.parametrize("is_ordinal", [False, True])
def test_krippendorff_alpha_missing_answers_matches_definition(is_ordinal):
    rng = np.random.default_rng(0)
    answers = (rng.integers(3, size=(30, 1)) + (rng.random((30, 4)) < 0.3)).astype(float)
    answers[rng.random(answers.shape) < 0.4] = np.nan
    alpha = compute_krippendorff_alpha(answers, is_ordinal=is_ordinal)
    assert alpha == pytest.approx(compute_alpha_by_pairs(answers, is_ordinal))
    assert np.isnan(compute_krippendorff_alpha(answers[:, :1], is_ordinal=is_ordinal))


@pytest.mark.parametrize("correct_count", [0, 7, 20])
def test_estimate_proportion_identical_raters_equals_one_raters_binomial_test(correct_count):
    is_correct = np.float64(np.arange(20) < correct_count)[:, None]
    p_value = stats.binomtest(correct_count, 20, 1 / 6, "greater").pvalue
    expected = correct_count / 20, *stats.binomtest(correct_count, 20).proportion_ci(), p_value
    for rater_count in 1, 5:
        assert estimate_proportion(np.tile(is_correct, rater_count), 1 / 6) == pytest.approx(expected)


def test_estimate_proportion_correlated_answers_interval_covers_mean():
    rng = np.random.default_rng(0)
    samples = rng.random((300, 30, 4)) < rng.beta(1.4, 0.6, (300, 30, 1))
    bounds = np.array([estimate_proportion(np.float64(sample), 1 / 6)[1:3] for sample in samples])
    assert 0.93 < np.mean((bounds[:, 0] < 0.7) & (bounds[:, 1] > 0.7)) < 0.995


def test_estimate_mean_weights_items_equally():
    answers = np.array([[1, 1, 1], [3, np.nan, np.nan], [np.nan] * 3, [2, 3, 1]])
    assert estimate_mean(answers) == pytest.approx(
        (2, *stats.ttest_1samp([1, 3, 2], 0).confidence_interval())
    )
