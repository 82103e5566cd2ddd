"""The curves equal scikit-learn's, and reveal no count of 1 to 10 patients."""

import numpy as np
import polars as pl
import pytest
from scipy import special, stats
from sklearn import metrics
from sklearn.calibration import calibration_curve
from statsmodels.stats.proportion import proportion_confint

from clinical_topics.study.classification.curves import (
    compute_calibration_points,
    compute_curves,
    compute_net_benefits,
    compute_smoothed_roc,
    compute_true_positive_rates,
)
from clinical_topics.study.classification.resamples import SplitPredictions
from helpers.simulated_results import make_resamples, simulate_probabilities


def generate_predictions(event_count, patient_count, separation=1.5):
    y = (np.arange(patient_count) < event_count).astype(np.float32)
    scores = np.random.default_rng(0).normal(size=patient_count) + separation * y - 1
    return y, special.expit(scores)


def compute_single_split_curves(y, probabilities, groups=None):
    outputs = {"model": probabilities[:, None]}
    resamples = make_resamples(
        [SplitPredictions(y[:, None], np.arange(len(y)) if groups is None else groups, outputs, outputs)]
    )
    return compute_curves(resamples, ["model"], pl.DataFrame({"withheld": [False]}))


@pytest.mark.parametrize("decimals", [0, 1, 9])
@pytest.mark.parametrize(("event_count", "separation"), [(12, 1.5), (40, 0), (40, 1.5), (40, 9), (40, -9)])
def test_roc_curve_single_split_keeps_its_area(event_count, separation, decimals):
    y, probabilities = generate_predictions(event_count, 200, separation)
    probabilities = probabilities.round(decimals)
    roc = compute_single_split_curves(y, probabilities)["roc"]
    area = np.trapezoid(roc["true_positive_rate"], roc["false_positive_rate"])
    assert area == pytest.approx(metrics.roc_auc_score(y, probabilities), abs=0.006)


def test_roc_curve_single_split_depends_only_on_bin_means():
    y = np.r_[np.ones(22), np.zeros(100)].astype(np.float32)
    scores = np.r_[4 * np.arange(22) + 10.5, np.arange(100)] / 100
    moved_scores = scores + np.r_[0.02, -0.02, np.zeros(120)]
    assert not np.array_equal(
        compute_true_positive_rates(y, scores), compute_true_positive_rates(y, moved_scores)
    )
    assert compute_single_split_curves(y, scores)["roc"].equals(
        compute_single_split_curves(y, moved_scores)["roc"]
    )


def test_smoothed_roc_many_events_is_close_to_the_empirical_curve():
    y, probabilities = generate_predictions(2000, 6000)
    smoothed = compute_smoothed_roc(y, probabilities, np.arange(6000))
    np.testing.assert_allclose(smoothed, compute_true_positive_rates(y, probabilities), atol=0.01)


def test_roc_band_repeated_rows_equals_bootstrap_over_patients():
    y, probabilities = generate_predictions(300, 900)
    rows = np.arange(900).repeat(3)
    roc = compute_single_split_curves(y[rows], probabilities[rows], rows)["roc"]
    grid = [0.1, 0.2, 0.4]
    replicates = []
    for sample in np.random.default_rng(0).integers(900, size=(400, 900)):
        false_rates, true_rates, _ = metrics.roc_curve(y[sample], probabilities[sample])
        replicates.append(np.interp(grid, false_rates, true_rates))
    band = roc.filter(pl.col("false_positive_rate").is_in(grid))["low", "high"].to_numpy().T
    np.testing.assert_allclose(band, np.quantile(replicates, [0.025, 0.975], axis=0), atol=0.02)


@pytest.mark.parametrize("split_count", [1, 10])
def test_curve_bands_simulated_studies_cover_true_curves(split_count):
    rng = np.random.default_rng(0)
    y = (rng.random((800, 100)) < 0.5).astype(np.float32)
    probabilities = special.expit(rng.normal(size=y.shape) + y - 0.5)  # Calibrated, and binormal.
    splits = []
    for _ in range(split_count):
        rows = rng.permutation(800)[: 80 if split_count > 1 else 800]
        outputs = {"model": probabilities[rows]}
        splits.append(SplitPredictions(y[rows], rows, outputs, outputs))
    curves = compute_curves(make_resamples(splits), ["model"], pl.DataFrame({"withheld": [False] * 100}))
    roc = curves["roc"].filter(pl.col("false_positive_rate").is_between(0.05, 0.9))
    true_rates = stats.norm.cdf(1 + stats.norm.ppf(roc["false_positive_rate"]))
    for table, truths in (roc, true_rates), (curves["calibration"], curves["calibration"]["predicted"]):
        assert 0.93 <= ((table["low"] <= truths) & (table["high"] >= truths)).mean() < 0.995


def test_decision_curve_single_split_has_no_small_cell_between_thresholds():
    y, probabilities = generate_predictions(80, 300)
    thresholds = compute_single_split_curves(y, probabilities)["decision"]["threshold"]
    assert len(thresholds) >= 3
    for value in (0, 1):
        counts = np.histogram(probabilities[y == value], [0, *thresholds, 1])[0]
        assert ((counts == 0) | (counts >= 11)).all()


@pytest.mark.parametrize("decimals", [1, 9])
def test_compute_true_positive_rates_equals_scikit_learn(decimals):
    y, p = simulate_probabilities()
    false_rates, true_rates, _ = metrics.roc_curve(y, p.round(decimals))
    np.testing.assert_allclose(
        compute_true_positive_rates(y, p.round(decimals)),
        np.interp(np.arange(101) / 100, false_rates, true_rates),
    )


def test_compute_calibration_points_small_bins_are_merged():
    def compute_points(y, p, groups):
        outputs = {"model": p[:, None]}
        return compute_calibration_points(
            make_resamples([SplitPredictions(y[:, None], groups, outputs)]), 0, p
        )

    y, p = simulate_probabilities(row_count=4000)
    observed, predicted = calibration_curve(y, p, n_bins=10, strategy="quantile")
    points = compute_points(y, p, np.arange(4000))
    np.testing.assert_allclose(points[:2], [predicted, observed])
    np.testing.assert_allclose(
        points[2:], proportion_confint(400 * observed, 400, method="wilson"), atol=0.003
    )
    y[1000:] = 0
    groups = np.where(y == 1, np.arange(4000) % 11, np.arange(4000))  # Eleven patients have all the events.
    assert compute_points(y, p, groups).shape[1] < 10
    assert compute_points(y, p, np.where(y == 1, groups % 10, groups)).size == 0


def test_compute_net_benefits_omits_thresholds_of_under_11_patients():
    y, p = simulate_probabilities()
    thresholds, *benefits = compute_net_benefits(y, p, np.arange(600))
    for threshold, model_benefit, treat_all_benefit in np.transpose([thresholds, *benefits])[::20]:
        for actual, treated in ((model_benefit, p >= threshold), (treat_all_benefit, p >= 0)):
            (_, false_positives), (_, true_positives) = metrics.confusion_matrix(y, treated)
            assert actual == pytest.approx(
                (true_positives - false_positives * threshold / (1 - threshold)) / 600
            )
    assert (p >= thresholds[-1]).sum() >= 11 > (p >= thresholds[-1] + 0.01).sum()
