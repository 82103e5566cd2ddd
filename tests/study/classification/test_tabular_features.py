"""Reference models, and the user's own features."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

from clinical_topics.classifiers.tabular import TabularEncoder, attach_table
from clinical_topics.data import read_dataset
from clinical_topics.errors import InputError
from clinical_topics.metrics.auc import compute_auc
from clinical_topics.model_selection import PredefinedSplit
from clinical_topics.study import open_folder, plan_study, read_features, run_study
from clinical_topics.study.split_file import read_split
from clinical_topics.text import Corpus
from helpers.toy_studies import TINY_CONFIG, make_toy_dataset, run_toy_study, score_model

BASE_DATASET = make_toy_dataset(600)
RNG = np.random.default_rng(1)
# The notes predict only the first two labels, and the vitals only the third.
DATASET = replace(BASE_DATASET, texts=BASE_DATASET.texts.str.replace_all("dialysis|urea|anuria", ""))
VITALS = pl.DataFrame(
    {
        "doc_id": DATASET.ids,
        "creatinine": RNG.normal(2 * DATASET.labels.values[:, 2]),
        "ward": RNG.choice(["east", "west"], 600),
    }
)


@pytest.fixture
def read_table(tmp_path):
    def write_and_read(table, columns=None):
        table.write_csv(tmp_path / "vitals.csv")
        return read_features(tmp_path / "vitals.csv", DATASET, columns)

    return write_and_read


def test_read_features_1001_columns_keep_their_shape():
    """From a generator, Polars would stack each thousand columns below the last."""
    wide_table = pl.DataFrame(np.arange(2002).reshape(2, 1001))
    table = wide_table.with_columns(doc_id=pl.Series([0, 1]))
    assert read_features(table, DATASET, ["*"]).table[:2].rows() == wide_table.rows()


def test_tabular_encoder_learns_only_from_training_rows():
    corpus = Corpus([""] * 22)
    table = {
        "number": [1.0] * 9 + [3.0] * 9 + [None] * 2 + [None, 1000.0],
        "text": ["b", "c"] * 10 + ["a", "c"],
        "constant": [5] * 20 + [6, None],
    }
    attach_table(corpus, "vitals", pl.DataFrame(table))
    encoded = TabularEncoder("vitals", corpus[:20])(corpus[20:])
    # The number (median 2, variance 0.9), the constant, whether the number is missing, b, and c.
    np.testing.assert_allclose(encoded, [[0, 0, 3, -1, -1], [998 / 0.9**0.5, 0, -1 / 3, -1, 1]], rtol=1e-6)


def test_tabular_encoder_2000_columns_keep_their_shape():
    corpus = Corpus([""] * 3)
    values = np.random.default_rng(0).normal(size=(3, 2000))
    attach_table(corpus, "vitals", pl.DataFrame(values, orient="row"))
    encoded = TabularEncoder("vitals", corpus)(corpus)
    np.testing.assert_allclose(encoded, (values - values.mean(axis=0)) / values.std(axis=0), atol=1e-5)


@pytest.mark.parametrize(
    ("model", "head"), [("tfidf", "logistic"), ("lda", "logistic"), ("tfidf", "lightgbm")]
)
def test_plan_study_features_are_matched_by_id_and_complement_notes(read_table, model, head):
    config = replace(TINY_CONFIG, head=head)
    study = plan_study(
        DATASET, [model], 1, config, features=read_table(VITALS.sample(fraction=1, shuffle=True, seed=0))
    )
    assert study.models == (model, "features", f"{model}+features")
    y = DATASET.labels.values[study.splits[0].test]
    is_predicted = [
        (compute_auc(y, score_model(study, name).scores) > 0.75).tolist() for name in study.models
    ]
    assert is_predicted == [[True, True, False], [False, False, True], [True, True, True]]


def test_fit_and_score_changed_test_rows_do_not_affect_other_predictions(read_table):
    """The words, categories, missing values and labels of all test patients but the last are changed."""

    def score_last_patient(dataset, vitals):
        split = PredefinedSplit.from_names(["train"] * 400 + ["test"] * 200)
        config = replace(TINY_CONFIG, text=replace(TINY_CONFIG.text, vocabulary=40))
        models = ["tfidf+features", "lda+features"]
        study = plan_study(dataset, models, None, config, split=split, features=read_table(vitals))
        return [score_model(study, name).probabilities[-2:] for name in study.models + study.reference_models]

    is_changed = pl.col("doc_id").is_between(400, 597)
    changed_vitals = VITALS.with_columns(
        creatinine=pl.when(~is_changed).then("creatinine").when(pl.col("doc_id") % 2 == 0).then(99.0),
        ward=pl.when(is_changed).then(pl.lit("annex")).otherwise("ward"),
    )
    rows = VITALS.select(is_changed).to_series().to_numpy()
    labels = replace(
        DATASET.labels, values=np.where(rows[:, None], 1 - DATASET.labels.values, DATASET.labels.values)
    )
    dataset = replace(
        DATASET, texts=DATASET.texts + pl.Series(np.where(rows, " aardvark word59" * 9, "")), labels=labels
    )
    np.testing.assert_array_equal(
        score_last_patient(dataset, changed_vitals), score_last_patient(DATASET, VITALS)
    )


def test_read_features_counts_unmatched_rows_and_ignores_ids(read_table):
    features = read_table(VITALS.with_columns(pl.col("doc_id") + 7, subject_id=1))
    assert features.missing_count == features.unmatched_count == 7
    assert features.ignored_columns == ("subject_id",)
    assert features.table.schema == {"creatinine": pl.Float64, "ward": pl.String}


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (pl.Series("lactate", [">20", *["1.5"] * 599]), "Row 1 of column 'lactate' is not a plain number"),
        (pl.Series("troponin", ["0.4", *["<0.01"] * 599]), "Row 2 of column 'troponin' is not a plain"),
        (pl.Series("remark", [f"said {row}" for row in range(600)]), "'remark' has 600 different texts"),
        (pl.Series("Kidney", [0, 1] * 300), "'Kidney' is named like an outcome"),
    ],
)
def test_read_features_invalid_column_is_rejected(read_table, column, cause):
    with pytest.raises(InputError, match=f"vitals.csv: .*{cause}"):
        read_table(VITALS.with_columns(column))


@pytest.mark.parametrize(
    "cells",
    [
        ["95%", "97%"],
        ["70kg", "81.5 kg", "80 KG"],
        ["1 day", "3 days", "2 weeks"],
        ["80 mm Hg", "90 mm Hg"],
        ["Jan 5, 2020", "5 January 2020"],
        ["$300.00", "-$20.00"],
        ["150 000", "90 000"],
        ["\N{MINUS SIGN}2", "\N{MINUS SIGN}3"],
        ["-", "not done", "None", "2.5"],
        ["2024-01-02", "2024-01-03 00:00:00"],
        ["1/2/24", "1/3/24"],
        ["02JAN2024", "03-Jan-24"],
        ["08:00", "20:00"],
    ],
    ids=str,
)
def test_read_features_formatted_numbers_and_dates_are_rejected(read_table, cells):
    with pytest.raises(InputError, match=r"'x' (is not a plain number|holds times)"):
        read_table(VITALS.with_columns(x=np.resize(cells, 600)))


@pytest.mark.parametrize(
    "cells",
    [
        ["ward 3", "ward 4"],
        ["<18", "18-64", "65+"],
        ["1", "2a", "2b"],
        ["none", "mild"],
        ["-", "?"],
        ["4w", "5w", "micu"],
        ["20s", "30s"],
        ["1 mild", "2 severe"],
        ["unknown", "unknown", "0", "ia"],
        ["1:40", "1:40", "1:80"],
        ["07:00-15:00", "15:00-23:00"],
    ],
)
def test_read_features_categories_may_contain_digits_or_placeholders(read_table, cells):
    assert set(read_table(VITALS.with_columns(x=np.resize(cells, 600))).table["x"]) == set(cells)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", np.arange(600)),
        ("X", RNG.permutation(900)[:600]),
        ("index", np.arange(600) % 50),
        ("chart", DATASET.groups.rank("dense")),
        ("account", RNG.integers(10**6, 10**6 + 30, 600)),
        ("admitted", RNG.integers(20240101, 20240129, 600)),
        ("dx", np.resize(["428.0", "584.9", "250.01"], 600)),
        ("dx", np.resize(["038.9", "041.1", "008.45"], 600)),
        ("ProviderID", np.arange(600) % 7),
        ("icd10", np.resize(["I50.9", "N17.9", "A41.9"], 600)),
        ("dose", np.resize(["70g", "80g", "95g"], 600)),
    ],
)
def test_read_features_possible_identifier_requires_explicit_columns(read_table, name, values):
    table = VITALS.with_columns(pl.Series(name, values))
    with pytest.raises(InputError, match=f"1 column.* '{name}' .* --feature-columns"):
        read_table(table)
    selected = read_table(table, ["Ward,creat*"])
    assert selected.table.columns == ["creatinine", "ward"]
    assert selected.ignored_columns == (name,)
    assert name in read_table(table, ["*"]).table


def test_read_features_integer_measurements_need_no_explicit_columns(read_table):
    table = VITALS.with_columns(
        heart_rate=RNG.normal(85, 15, 600).round(),
        sodium=RNG.integers(125, 150, 600),
        full_code=RNG.integers(2, size=600),
    )
    assert read_table(table).ignored_columns == ()


@pytest.mark.parametrize("name", ["MRN", "person_id", "encounter_id"])
def test_read_features_known_identifier_is_never_a_feature(read_table, name):
    table = VITALS.with_columns(pl.Series(name, RNG.integers(10**6, size=600)))
    assert read_table(table).ignored_columns == read_table(table, ["*"]).ignored_columns == (name,)
    with pytest.raises(InputError, match="never a feature"):
        read_table(table, [name])


def test_read_features_featurize_output_requires_explicit_columns(read_table):
    table = VITALS.with_columns(n_tokens=30, topic_0=RNG.random(600))
    with pytest.raises(InputError, match="fitted on test patients"):
        read_table(table)
    assert read_table(table, ["topic_*"]).table.columns == ["topic_0"]


def test_read_features_unicode_variants_form_one_category(read_table):
    table = VITALS.with_columns(x=np.resize(["R\xe9a", "re\u0301a"], 600))
    assert set(read_table(table).table["x"]) == {"r\xe9a"}


def test_read_features_pandas_periods_are_rejected(tmp_path):
    months = pd.DataFrame({"doc_id": [1, 2], "month": pd.period_range("2020", periods=2, freq="M")})
    months.to_parquet(tmp_path / "vitals.parquet")
    with pytest.raises(InputError, match=r"'month' holds .* not text or numbers"):
        read_features(tmp_path / "vitals.parquet", DATASET)


@pytest.fixture
def dataset_without_ids(tmp_path):
    (tmp_path / "notes.csv").write_text(",text,outcome\n0,a,dead\n1,b,alive\n2,c,alive\n")
    return read_dataset(tmp_path / "notes.csv", labels=["outcome"], positive_label="dead")


def test_read_features_source_column_of_classes_is_rejected(dataset_without_ids, tmp_path):
    (tmp_path / "vitals.csv").write_text("doc_id,Outcome\n1,dead\n")
    with pytest.raises(InputError, match="'Outcome' is named like an outcome"):
        read_features(tmp_path / "vitals.csv", dataset_without_ids)


@pytest.mark.parametrize("reader", [read_features, read_split])
def test_readers_zero_based_ids_do_not_match_generated_ids(dataset_without_ids, tmp_path, reader):
    (path := tmp_path / "other.csv").write_text("doc_id,part\n1,train\n2,train\n3,test\n")
    assert reader(path, dataset_without_ids).unmatched_count == 0
    path.write_text("doc_id,part\n0,train\n1,train\n2,test\n")
    with pytest.raises(InputError, match=r"other\.csv: notes\.csv has no id column"):
        reader(path, dataset_without_ids)


def test_run_study_changed_feature_refits_only_models_that_read_it(read_table, tmp_path):
    def list_new_fits(table):
        _, new_fits = run_toy_study(DATASET, tmp_path / "study", seeds=1, features=read_table(table))
        return [model for model, _ in new_fits]

    assert len(list_new_fits(VITALS)) == 3
    assert list_new_fits(VITALS.with_columns(pl.col("creatinine").round(3))) == ["features", "tfidf+features"]


def test_run_study_changed_covariate_or_task_kind_is_refitted(tmp_path):
    def list_new_fits(ages, kind):
        labels = replace(DATASET.labels, kind=kind, values=np.eye(3, dtype=np.float32)[np.arange(600) % 3])
        dataset = replace(DATASET, labels=labels, covariates=pl.DataFrame({"age": ages}))
        with open_folder(tmp_path, plan_study(dataset, ["tfidf"], 1)) as directory:
            run_study(directory, 1, (updates := []).append)
        return [fit_id.model for fit_id in updates[0].pending]

    ages = RNG.integers(20, 90, 600)
    assert len(list_new_fits(ages, "multi-label")) == 3
    assert list_new_fits(ages[::-1], "multi-label") == ["demographics"]
    assert len(list_new_fits(ages, "multi-class")) == 3


def test_run_study_reference_models_are_scored_but_not_ranked(tmp_path):
    covariates = pl.DataFrame(
        {"age": 50 + DATASET.labels.values @ [4, 2, 1] * 5, "hadm_id": DATASET.ids, "n_notes": 1}
    )
    dataset = replace(DATASET, covariates=covariates.with_columns(sex=pl.lit("F")))
    results, new_fits = run_toy_study(dataset, tmp_path, seeds=1, floors=True)
    assert [model for model, _ in new_fits] == ["tfidf", "demographics", "note-volume"]
    assert {name: table.columns for name, table in results.study.tables.items()} == {
        "demographics": ["age", "sex"],
        "note-volume": ["characters", "notes"],
    }
    assert set(results.scores.auc["model"]) == {"tfidf"}
    assert plan_study(DATASET, ["tfidf"], 1).reference_models == ("note-volume",)
