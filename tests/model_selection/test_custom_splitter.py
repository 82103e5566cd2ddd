"""A user's splitter, passed as `cv`."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import GroupKFold

from clinical_topics import LDA, InputError
from clinical_topics.model_selection import PredefinedSplit, RepeatedGroupSplit
from clinical_topics.report import write_report
from clinical_topics.study import plan_comparison, plan_study
from helpers.toy_studies import make_toy_dataset, run_toy_study

SITES = np.repeat(["north", "south", "closed"], [200, 80, 20])
DATASET = replace(make_toy_dataset(), covariates=pl.DataFrame({"site": SITES}))
TRAIN, VALIDATION, TEST = np.split(np.arange(300), [200, 240])


class SiteSplit:
    variance_method = "bootstrap"

    def split(self, data):
        yield data.covariates["site"] == "north", data.covariates["site"] == "south"

    def describe(self, unit):
        return f"The {unit}s of the south site formed the test set."


@dataclass
class ListedSplits:
    splits: list
    variance_method: str = "bootstrap"

    def split(self, data):
        return self.splits

    def describe(self, unit):
        return "The splits were listed."


def test_custom_splitter_covariate_split_is_evaluated_and_described(tmp_path):
    dataset = replace(DATASET, texts=pl.Series(["", "", *DATASET.texts[2:]]))
    results, _ = run_toy_study(dataset, tmp_path, seeds=None, cv=SiteSplit())
    subsets = pl.read_parquet(tmp_path / "restricted/splits.parquet")
    assert subsets.filter(seed_0="test")["id"].to_list() == list(range(200, 280))
    assert subsets.filter(pl.col("seed_0").is_null())["id"].to_list() == list(range(280, 300))
    assert subsets.filter(seed_0="validation").height == 20
    macro = results.scores.auc.row(-1, named=True)
    assert 0.5 < macro["low"] < macro["auc"] < macro["high"]
    write_report(results, tmp_path / "report")
    methods = (tmp_path / "report/methods.txt").read_text("utf-8")
    assert "The patients of the south site formed the test set." in methods
    assert "80/10/10" not in methods + (tmp_path / "report/index.html").read_text("utf-8")


def test_custom_splitter_works_in_comparison():
    assert plan_comparison(DATASET, [LDA(2)], cv=SiteSplit()).splits[0].test.tolist() == list(range(200, 280))


def test_custom_splitter_repeated_splits_use_their_own_size_ratio():
    splits = [(TRAIN[::-1], VALIDATION, TEST), (TRAIN + 100, VALIDATION - 140, TEST - 240)]
    study = plan_study(DATASET, ["tfidf"], cv=ListedSplits(splits, "nadeau-bengio"))
    assert study.variance_method == "nadeau-bengio"
    assert study.test_to_train_ratio == 60 / 200
    np.testing.assert_array_equal(study.splits[0].train, TRAIN)


def test_builtin_splitters_as_cv_equal_their_keyword_forms():
    names = ["train"] * 240 + ["test"] * 60
    for cv, options in [
        (RepeatedGroupSplit(2), {"n_seeds": 2}),
        (PredefinedSplit.from_names(names), {"split": names}),
    ]:
        actual, expected = (
            plan_study(DATASET, ["tfidf"], **keywords).splits for keywords in ({"cv": cv}, options)
        )
        np.testing.assert_equal(list(map(list, actual)), list(map(list, expected)))


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ([], "at least one split"),
        ([TRAIN], r"must be \(train, validation, test\)"),
        ([(TRAIN, [], TEST)], "validation set is empty"),
        ([(TRAIN, VALIDATION, TEST + 1)], "from 0 to 299"),
        ([(TRAIN, VALIDATION, TEST - 300)], "from 0 to 299"),
        ([(TRAIN, VALIDATION, [250, 250])], "distinct row indices"),
        ([(TRAIN, VALIDATION, TEST.astype(float))], "integer row indices"),
        ([(TRAIN, VALIDATION, [True, False])], "mask of length 300"),
        ([(TRAIN, VALIDATION, VALIDATION)], "20 patient.* more than one set"),
        ([(np.append(TRAIN, 240), VALIDATION, TEST[1:])], "1 patient.* more than one set"),
        ([(TRAIN, VALIDATION, TEST)] * 2, "make cv yield one split"),
    ],
)
def test_custom_splitter_invalid_output_is_rejected(splits, message):
    with pytest.raises(InputError, match=message):
        plan_study(DATASET, ["tfidf"], cv=ListedSplits(splits))


def test_custom_splitter_identical_text_in_two_sets_is_rejected_without_quoting_it():
    dataset = replace(DATASET, texts=pl.Series(["see chart", *DATASET.texts[1:-1], "SEE  CHART"]))
    with pytest.raises(InputError, match="1 identical text") as error:
        plan_study(dataset, ["tfidf"], cv=ListedSplits([(TRAIN, VALIDATION, TEST)]))
    assert "chart" not in str(error.value).lower()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": GroupKFold(5)}, "scikit-learn splitter"),
        ({"cv": 5}, "not of type int"),
        ({"cv": SiteSplit}, "must be an object"),
        ({"cv": SiteSplit(), "n_seeds": 3}, "Leave out --split and --seeds"),
        ({"cv": ListedSplits([], "t-test")}, "not 't-test'"),
        ({"cv": ListedSplits([(TRAIN, TEST)] * 2, "nadeau-bengio")}, "same test set"),
        ({"n_seeds": 0}, "at least 1"),
    ],
)
def test_plan_study_invalid_design_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        plan_study(DATASET, ["tfidf"], **options)
