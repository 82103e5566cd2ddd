"""The learning curve: its subsets, its statistics and its cached fits."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import clinical_topics as ct
from clinical_topics.errors import InputError
from clinical_topics.study import plan_study
from clinical_topics.study.classification.results import summarise_predictions
from helpers.toy_studies import make_toy_dataset

DATASET = make_toy_dataset(800)


def make_study(dataset, seed_count=3):
    return plan_study(dataset, ["tfidf"], seed_count, floors=False, learning_curve=True)


def test_plan_subsets_are_nested_whole_patients_with_unchanged_held_out_sets():
    study = make_study(DATASET)
    for splits in zip(*study.learning_curve_splits.values(), study.splits, strict=True):
        assert [len(split.train) for split in splits] == [80, 160, 320, 640]
        for smaller, larger in pairwise(splits):
            assert set(smaller.train) < set(larger.train)
            assert set(smaller.train) == set(smaller.train ^ 1)  # A patient's two rows.
            assert np.array_equal(smaller.test, larger.test)
            assert np.array_equal(smaller.validation, larger.validation)


def test_plan_small_subsets_are_skipped_and_none_is_refused():
    assert list(make_study(DATASET[:400]).learning_curve_splits) == [0.25, 0.5]
    with pytest.raises(InputError, match="--learning-curve needs 30 patients"):
        make_study(DATASET[:100])


def test_score_matches_scikit_learn_on_the_labels_fitted_at_every_size():
    study = make_study(DATASET)
    rng = np.random.default_rng(0)
    ys = [study.labels.values[split.test] for split in study.splits]
    scores = {
        f: [{"tfidf": f * y / 2 + rng.random(y.shape) / 2} for y in ys] for f in (0.125, 0.25, 0.5, 1.0)
    }
    for outputs in scores[0.125]:
        outputs["tfidf"][:, 2] = np.nan
    aucs = {
        fraction: np.array(
            [roc_auc_score(y[:, :2], each["tfidf"][:, :2]) for y, each in zip(ys, outputs, strict=True)]
        )
        for fraction, outputs in scores.items()
    }
    full_scores = scores.pop(1.0)
    curve = summarise_predictions(study, full_scores, full_scores, subset_scores=scores).learning_curve
    macro = curve.filter(label="macro")
    assert macro["auc"].to_list() == pytest.approx([values.mean() for values in aucs.values()])
    assert macro["labels", "patients"].rows() == [(2, 40), (2, 80), (2, 160), (2, 320)]
    gains = aucs[1.0] - aucs[0.5]
    limits = stats.t.interval(0.95, 2, gains.mean(), gains.std(ddof=1) * (1 / 3 + 1 / 8) ** 0.5)
    assert macro["gain", "gain_low", "gain_high"].row(2) == pytest.approx((gains.mean(), *limits))


def test_evaluate_adds_only_missing_fits_and_ends_at_the_main_result(tmp_path):
    dataset = replace(DATASET[:300], covariates=pl.DataFrame({"year": 2015 + np.arange(300) // 60}))

    def count_new_fits(**options):
        updates = []
        options |= {"split_time": "year", "floors": False, "jobs": 1, "on_progress": updates.append}
        report = ct.evaluate(dataset, ["tfidf"], output_directory=tmp_path, **options)
        return report, sum(update.latest is not None for update in updates)

    assert count_new_fits()[1] == 1
    report, fit_count = count_new_fits(learning_curve=True)
    assert fit_count == 1
    assert count_new_fits(learning_curve=True)[1] == 0
    curve = report.results.learning_curve
    assert curve.filter(fraction=1.0)["auc", "low", "high"].equals(report.scores.auc["auc", "low", "high"])
    assert not curve.filter(fraction=0.5)["auc"].equals(report.scores.auc["auc"])
    assert (tmp_path / "report/learning_curve.svg").exists()
