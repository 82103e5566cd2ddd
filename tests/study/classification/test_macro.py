"""The macro-average has a fixed set of labels, and its interval reflects its rarest label."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from clinical_topics.model_selection import Split
from clinical_topics.report import format_conclusion
from clinical_topics.study import plan_study
from clinical_topics.study.classification.resamples import SplitPredictions
from clinical_topics.study.classification.results import summarise_predictions
from clinical_topics.study.classification.scores import score_models
from helpers.simulated_results import make_resamples, simulate_results
from helpers.toy_studies import make_toy_dataset


def simulate_scores(positive_counts, seed=0):
    """Score two equally good models on 150 test patients, with `positive_counts` per label."""
    rng = np.random.default_rng(seed)
    y = (np.arange(150)[:, None] < positive_counts).astype(np.float32)
    split = SplitPredictions(y, np.arange(150), {name: y + rng.normal(size=y.shape) for name in "ab"})
    return score_models(make_resamples([split]))


@pytest.mark.parametrize("positive_count", [1, 3, 40])
def test_macro_single_label_equals_the_label_row(positive_count):
    scores = simulate_scores([positive_count])
    for table in (scores.auc.filter(model="a"), scores.comparisons):
        label, macro = table.drop("label").rows()
        assert macro == pytest.approx(label)


def test_macro_label_with_one_positive_gives_few_false_winners():
    runs = [simulate_scores([30, 30, 1], seed) for seed in range(30)]
    assert all(scores.comparisons["p"][-1] is not None for scores in runs)
    assert sum(scores.winner() is not None for scores in runs) <= 3


def make_rare_dataset(**event_counts):
    dataset = replace(make_toy_dataset(1000, names=tuple(event_counts)), groups=None)
    dataset.labels.values[:] = np.arange(1000)[:, None] < list(event_counts.values())
    return dataset


def summarise_test_sets(dataset, test_sets):
    """Summarise one model on `test_sets`, which replace the planned splits."""
    rng = np.random.default_rng(0)
    splits = []
    for test in test_sets:
        other_rows = rng.permutation(np.setdiff1d(np.arange(1000), test))
        splits.append(Split(np.sort(other_rows[100:]), np.sort(other_rows[:100]), test))
    study = replace(plan_study(dataset, ["tfidf"], 5, floors=False), splits=splits)
    outputs = [{"tfidf": 0.3 * y + 0.6 * rng.random(y.shape)} for y in dataset.labels.values[test_sets]]
    return summarise_predictions(study, outputs, outputs)


WITH_EVENTS = np.arange(0, 1000, 10)
WITHOUT_EVENTS = np.arange(30, 1000, 9)[:100]


def test_macro_labels_are_the_same_at_any_number_of_seeds():
    dataset = make_rare_dataset(sepsis=280, died=22, tetanus=7)
    dataset = replace(dataset, covariates=pl.DataFrame({"sex": ["F", "M"] * 500}))
    for seed_count in (1, 3, 30):
        results, _ = simulate_results(dataset, seed_count, floors=False)
        assert results.scores.macro_labels == ("sepsis", "died")
        assert results.subgroup_auc.filter(label="macro")["labels"].unique().to_list() == [2]


def test_macro_split_without_a_class_keeps_the_label():
    dataset = make_rare_dataset(sepsis=280, died=22)
    results = summarise_test_sets(dataset, np.array([WITH_EVENTS, WITHOUT_EVENTS, WITH_EVENTS + 1]))
    sepsis, died, macro = results.scores.auc.to_dicts()
    assert died["seeds"] == 2
    assert macro["auc"] == pytest.approx((sepsis["auc"] + died["auc"]) / 2)
    assert macro["low"] < macro["auc"] < macro["high"]


def test_format_conclusion_single_rare_label_has_a_headline():
    results = summarise_test_sets(make_rare_dataset(died=22), np.array([WITH_EVENTS, WITHOUT_EVENTS]))
    died, macro = results.scores.auc.drop("label").rows()
    assert macro == pytest.approx(died) and None not in macro
    assert format_conclusion(results)[0].startswith("The AUC of tfidf is")


def test_format_conclusion_untested_label_is_named():
    dataset = make_rare_dataset(sepsis=280, died=22)
    results = summarise_test_sets(dataset, np.array([WITHOUT_EVENTS, WITHOUT_EVENTS + 1]))
    headline, reason = format_conclusion(results)
    assert headline == "No macro-average AUC." and "died" in reason and "--seeds" in reason
