"""The performance table, compared with scikit-learn and statsmodels."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import special, stats
from sklearn import metrics

from clinical_topics.study import plan_study
from clinical_topics.study.classification.results import summarise_predictions
from helpers.calibration_oracle import fit_calibration_models
from helpers.simulated_results import simulate_results
from helpers.toy_studies import make_toy_dataset


def compute_expected_metrics(y, p):
    slope, intercept = (fit.params[0] for fit in fit_calibration_models(y, p))
    return {
        "auprc": metrics.average_precision_score(y, p),
        "brier": metrics.brier_score_loss(y, p),
        "slope": slope,
        "intercept": intercept,
    }


def test_performance_repeated_splits_have_corrected_intervals():
    sex = pl.Series("sex", np.where(np.arange(1200) % 8 < 4, "F", "M"))
    results, probabilities = simulate_results(
        replace(make_toy_dataset(1200), covariates=sex.to_frame()), seeds=4
    )
    expected_rows = []
    for split, by_model in zip(results.study.splits, probabilities, strict=True):
        y = results.study.labels.values[split.test]
        p = by_model["lda"]
        is_female = sex.to_numpy()[split.test] == "F"
        auc = metrics.roc_auc_score(y[is_female], p[is_female])
        other_metrics = {"prevalence": y[:, 1].mean(), "auc": auc, "gap": auc - metrics.roc_auc_score(y, p)}
        expected_rows.append(compute_expected_metrics(y[:, 1], p[:, 1]) | other_metrics)

    rows = results.performance.filter(model="lda", label="heart")
    subgroup = results.subgroup_auc.filter(model="lda", subgroup="F", label="macro")
    actual = {name: values for name, *values in rows["measure", "value", "low", "high"].rows()} | {
        "prevalence": results.labels.select("^test_prevalence.*$").row(1),
        "auc": subgroup["auc", "low", "high"].row(0),
        "gap": subgroup["gap", "gap_low", "gap_high"].row(0),
    }
    pooled_y = np.concatenate([results.study.labels.values[split.test, 1] for split in results.study.splits])
    pooled_fits = fit_calibration_models(
        pooled_y, np.concatenate([seed["lda"][:, 1] for seed in probabilities])
    )
    pooled = {"slope": pooled_fits[0].params[0], "intercept": pooled_fits[1].params[0]}
    for values in pl.DataFrame(expected_rows):
        half_width = stats.t.ppf(0.975, 3) * values.std() * (1 / 4 + 1 / 8) ** 0.5
        value, low, high = actual[values.name]
        assert value == pytest.approx(pooled.get(values.name, values.mean()), rel=1e-5)
        if values.name in ("auc", "auprc"):  # Score intervals are asymmetric, and may be wider.
            assert low < value < high and 0.9 < (high - low) / (2 * half_width) < 2
        elif values.name in ("brier", "intercept"):  # These add the variance that stratification removes.
            assert low < value - half_width and value + half_width < high
        elif values.name == "slope":
            assert (high - low) / 2 == pytest.approx(half_width, rel=0.25)


def test_performance_single_split_has_wilson_and_bootstrap_intervals():
    results, [probabilities] = simulate_results(replace(make_toy_dataset(2000), groups=None), seeds=1)
    y = results.study.labels.values[results.study.splits[0].test, 0]
    value, low, high = results.labels.select("^test_prevalence.*$").row(0)
    assert value == pytest.approx(y.mean())
    assert (low, high) == pytest.approx(stats.binomtest(int(y.sum()), len(y)).proportion_ci(method="wilson"))
    rows = results.performance.filter(model="lda", label="lung")
    assert dict(rows["measure", "value"].rows()) == pytest.approx(
        compute_expected_metrics(y, probabilities["lda"][:, 0]), 1e-5
    )
    assert (
        results.performance.select(pl.col("value").is_between("low", "high", "none"))
        .to_series()
        .all(ignore_nulls=False)
    )


def test_performance_stratified_splits_keep_the_sampling_variance_of_the_prevalence():
    dataset = replace(make_toy_dataset(2000, names=("died",)), groups=None)
    dataset.labels.values[:, 0] = np.arange(2000) < 100
    study = plan_study(dataset, ["tfidf"], 30, floors=False)
    outputs = [{"tfidf": np.full((len(split.test), 1), 0.05)} for split in study.splits]
    performance = summarise_predictions(study, outputs, outputs).performance.filter(label="died")
    widths = dict(performance.select("measure", pl.col("high") - pl.col("low")).rows())
    brier_error = stats.sem((dataset.labels.values[:, 0] - 0.05) ** 2)
    intercept_error = (2000 * 0.05 * 0.95) ** -0.5
    assert 1 < widths["brier"] / (2 * 1.96 * brier_error) < 1.3
    assert 1 < widths["intercept"] / (2 * 1.96 * intercept_error) < 1.3


def test_performance_few_events_per_test_set_give_the_slope_of_the_data():
    rng = np.random.default_rng(0)
    p = special.expit(rng.normal(-5.5, 2.5, (1000, 10)))
    dataset = replace(make_toy_dataset(1000, names=tuple("abcdefghij")), groups=None)
    dataset.labels.values[:] = rng.random(p.shape) < p
    study = plan_study(dataset, ["tfidf"], 30, floors=False)
    outputs = [{"tfidf": p[split.test]} for split in study.splits]
    slopes = summarise_predictions(study, outputs, outputs).performance.filter(measure="slope")
    assert slopes["seeds"].unique().to_list() == [30]
    assert slopes["value"][-1] == pytest.approx(1, abs=0.12)
