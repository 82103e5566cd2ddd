import numpy as np
import pytest
from sklearn import metrics

from clinical_topics.metrics.auc import compute_auc, compute_auc_and_auprc
from clinical_topics.metrics.statistics import compute_weighted_mean, resample_groups


@pytest.mark.parametrize("decimals", [0, 1, 12])
def test_compute_auc_ties_and_unknowns_equals_scikit_learn(decimals):
    rng = np.random.default_rng(decimals)
    y = rng.choice([0, 1, np.nan], p=[0.6, 0.2, 0.2], size=(300, 6))
    scores = (rng.normal(size=y.shape) + np.nan_to_num(y)).round(decimals)
    is_known = ~np.isnan(y)
    expected = [metrics.roc_auc_score(y[is_known[:, j], j], scores[is_known[:, j], j]) for j in range(6)]
    assert compute_auc(y, scores) == pytest.approx(expected, abs=1e-12)
    unit_weights = np.ones((300, 1), np.uint8)
    np.testing.assert_array_equal(
        compute_auc_and_auprc(y, scores, unit_weights)[0, 0], compute_auc(y, scores)
    )


def test_compute_auc_label_without_both_classes_is_nan():
    y = [[0, 1, np.nan, 1, 0], [0, 1, np.nan, np.nan, 1]]
    np.testing.assert_equal(compute_auc(y, np.ones((2, 5))), [np.nan] * 4 + [0.5])


def test_compute_auc_nan_score_is_ignored_for_unknown_label():
    y = [[0, 0], [1, 1], [1, np.nan]]
    np.testing.assert_equal(compute_auc(y, [[0, 0], [1, 1], [np.nan, np.nan]]), [np.nan, 1])


def test_compute_auc_mismatched_shapes_raise():
    with pytest.raises(ValueError, match="rows by labels"):
        compute_auc(np.zeros((3, 2)), np.zeros((3, 1)))


def test_weighted_metrics_equal_scikit_learn():
    rng = np.random.default_rng(0)
    y = rng.choice([0, 1, np.nan], (90, 1))
    p = rng.integers(0, 6, (90, 1)) / 5
    weights = resample_groups(np.arange(90) // 3, 5, seed=0)
    is_known = ~np.isnan(y[:, 0])
    assert (weights[::3] == weights[1::3]).all() and (weights.sum(axis=0) == 90).all()
    actual_metrics = [*compute_auc_and_auprc(y, p, weights), compute_weighted_mean((p - y) ** 2, weights)]
    reference_functions = metrics.roc_auc_score, metrics.average_precision_score, metrics.brier_score_loss
    for actual, metric in zip(actual_metrics, reference_functions, strict=True):
        expected = [metric(y[is_known, 0], p[is_known, 0], sample_weight=w[is_known]) for w in weights.T]
        np.testing.assert_allclose(actual[:, 0], expected)
