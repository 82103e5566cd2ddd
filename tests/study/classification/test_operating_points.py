"""Operating points equal scikit-learn's and statsmodels', use no test outcome, and reveal no small cell."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import special, stats
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

import clinical_topics as ct
from clinical_topics.errors import InputError
from clinical_topics.metrics.thresholds import DEFAULT_TARGETS
from clinical_topics.study.classification.operating_points import measure_operating_points
from clinical_topics.study.classification.resamples import SplitPredictions
from helpers.simulated_results import make_resamples, simulate_probabilities, simulate_results
from helpers.toy_studies import make_toy_dataset


def make_split(y, probabilities, groups, thresholds=(0.15, 0.45)):
    outputs = {"model": probabilities.reshape(len(y), -1)}
    label_thresholds = np.array(thresholds)[:, None].repeat(outputs["model"].shape[1], axis=1)
    y = y.reshape(len(y), -1).astype(np.float32)
    return SplitPredictions(y, groups, outputs, outputs, {"model": label_thresholds})


def measure_splits(*splits):
    is_withheld = np.zeros(splits[0].y.shape[1], bool)
    return measure_operating_points(make_resamples(splits), ["model"], DEFAULT_TARGETS, is_withheld)


def compute_expected_measures(y, is_positive):
    precision, recall, *_ = metrics.precision_recall_fscore_support(y, is_positive, average=None)
    return [recall[1], recall[0], precision[1], precision[0]]


def test_operating_points_one_test_set_equal_scikit_learn_and_wilson():
    y, p = simulate_probabilities(row_count=1500)
    y[:100] = np.nan
    points = measure_splits(make_split(y, p, np.arange(1500))).filter(target="90% specificity")
    assert points["value"].to_list() == pytest.approx(
        compute_expected_measures(y[100:], p[100:] >= 0.45), abs=6e-4
    )
    (tn, fp), (fn, tp) = metrics.confusion_matrix(y[100:], p[100:] >= 0.45)
    expected = proportion_confint([tp, tn, tp, tn], [tp + fn, tn + fp, tp + fp, tn + fn], method="wilson")
    np.testing.assert_allclose(points["low", "high"].to_numpy().T, expected, atol=0.003)


def test_operating_points_repeated_rows_of_a_patient_do_not_narrow_intervals():
    y, p = simulate_probabilities(row_count=1500)
    rows = np.arange(1500).repeat(4)
    assert measure_splits(make_split(y[rows], p[rows], rows)).equals(
        measure_splits(make_split(y, p, np.arange(1500)))
    )


def test_operating_points_repeated_splits_use_nadeau_bengio_variance():
    y, p = simulate_probabilities(row_count=3000)
    rng = np.random.default_rng(0)
    tests = [
        np.concatenate([rng.choice(np.flatnonzero(y == v), 150, False) for v in (0, 1)]) for _ in range(8)
    ]
    thresholds = np.linspace(0.1, 0.3, 8)
    splits = [make_split(y[rows], p[rows], rows, (t, 0.6)) for rows, t in zip(tests, thresholds, strict=True)]
    row = measure_splits(*splits).row(0, named=True)
    values = [metrics.recall_score(y[rows], p[rows] >= t) for rows, t in zip(tests, thresholds, strict=True)]
    mean = np.mean(values)
    half_width = stats.t.ppf(0.975, 7) * np.sqrt(np.var(values, ddof=1) * (1 / 8 + 1 / 8))
    size = mean * (1 - mean) * (stats.norm.ppf(0.975) / half_width) ** 2
    expected = [0.2, mean, *proportion_confint(mean * size, size, method="wilson")]
    assert [row[name] for name in ("threshold", "value", "low", "high")] == pytest.approx(expected, abs=6e-4)


@pytest.mark.parametrize("split_count", [1, 30])
def test_operating_points_simulated_studies_cover_true_values(split_count):
    rng = np.random.default_rng(0)
    y = rng.random((1000, 200)) < 0.3
    p = special.expit(rng.normal(size=y.shape) + y)
    tests = [rng.permutation(1000)[: 100 if split_count > 1 else 1000] for _ in range(split_count)]
    points = measure_splits(*(make_split(y[rows], p[rows], rows, (0.5, 0.8)) for rows in tests))
    tpr, fpr = stats.norm.cdf([1, 0])
    truths = [
        tpr,
        1 - fpr,
        0.3 * tpr / (0.3 * tpr + 0.7 * fpr),
        0.7 * (1 - fpr) / (1 - 0.3 * tpr - 0.7 * fpr),
    ]
    for truth, table in zip(
        truths, points.filter(target="90% sensitivity").partition_by("measure"), strict=True
    ):
        assert 0.92 <= ((table["low"] <= truth) & (table["high"] >= truth)).mean() < 0.995


@pytest.mark.parametrize("seed", range(12))
def test_operating_points_shown_rates_give_no_count_of_1_to_10(seed):
    rng = np.random.default_rng(seed)
    y = rng.random(400) < 0.3
    p = special.expit(rng.normal(size=400) + 1.5 * y)
    thresholds = rng.uniform(0.4, 0.6) + np.array([0, rng.uniform(0, 0.1)])
    points = measure_splits(make_split(y, p, np.arange(400), thresholds))
    assert points["value"].is_null().equals(points["suppressed"])
    for measure, size in ("sensitivity", y.sum()), ("specificity", (~y).sum()):
        counts = (points.filter(measure=measure)["value"].drop_nulls() * size).round()
        differences = np.diff(np.unique([0, *counts, size]))
        assert differences.min() >= 11
    for table in points.partition_by("target"):
        assert table["suppressed"][2:].to_list() == [table["suppressed"][:2].any()] * 2


def test_operating_points_many_false_negatives_of_few_patients_are_suppressed():
    y = np.repeat([1, 1, 0, 0], 100)
    p = np.repeat([0.1, 0.9, 0.1, 0.9], 100)
    groups = np.where(np.arange(400) < 100, np.arange(400) % 10, np.arange(400))
    assert measure_splits(make_split(y, p, groups))["suppressed"].to_list() == [True, False, True, True] * 2


def test_operating_points_few_unknown_outcomes_in_one_test_set_are_suppressed():
    dataset = make_toy_dataset(2000, names=("complete", "few unknown"))
    dataset.labels.values[-3:, 1] = np.nan
    results, _ = simulate_results(dataset, None, split=["train"] * 1000 + ["test"] * 1000, floors=False)
    assert set(results.operating_points.drop_nulls("value")["label"]) == {"complete"}


def test_evaluate_thresholds_come_from_the_validation_set_and_follow_the_targets(tmp_path):
    dataset = make_toy_dataset(2400, names=("lung",))
    subsets = np.repeat(["train", "validation", "test"], 800)
    options = {"split": subsets.tolist(), "floors": False, "jobs": 1, "output_directory": tmp_path}
    report = ct.evaluate(dataset, ["tfidf"], target_sensitivity=0.8, target_specificity=0.7, **options)
    y = dataset.labels.values[:, 0]
    validation, test = (
        pl.read_parquet(next(tmp_path.rglob(f"{name}.parquet")))["probability: lung"].to_numpy()
        for name in ("validation", "predictions")
    )
    threshold = np.quantile(validation[y[800:1600] == 1], 0.2, method="weibull")
    points = report.tables["operating_points"].filter(target="80% sensitivity")
    assert points["threshold"][0] == pytest.approx(threshold, abs=6e-4)
    assert points["value"].to_list() == pytest.approx(
        compute_expected_measures(y[1600:], test >= threshold), abs=6e-4
    )
    assert "for 80% sensitivity and for 70% specificity" in report.methods


def test_evaluate_predictor_uses_its_saved_thresholds(tmp_path):
    dataset = make_toy_dataset(2400, names=("lung",))
    predictor = ct.train_classifier(dataset[:1200], "tfidf")
    predictor.save(tmp_path / "predictor")
    external = replace(dataset[1200:], source=dataset.source)
    points = ct.evaluate(external, predictor=tmp_path / "predictor").tables["operating_points"]
    threshold = predictor.operating_thresholds_[0, 0]
    is_positive = special.expit(predictor.scores(external.texts)[:, 0]) >= threshold
    expected = compute_expected_measures(external.labels.values[:, 0], is_positive)
    assert points["value"][:4].to_list() == pytest.approx(expected, abs=6e-4)
    assert expected[0] == pytest.approx(0.9, abs=0.1)
    with pytest.raises(InputError, match="Leave out --target-sensitivity"):
        ct.evaluate(external, predictor=tmp_path / "predictor", target_sensitivity=0.8)
