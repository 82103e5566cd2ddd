"""`evaluate(review_errors=...)`."""

import json
import re
import stat
from collections import Counter

import numpy as np
import polars as pl
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

import clinical_topics as ct
from clinical_topics.errors import InputError
from helpers.toy_studies import make_toy_dataset

DATASET = make_toy_dataset(600)
LDA_MODEL = ct.LDA(6, sweeps=20)


class UnseededClassifier(DummyClassifier):
    """Has other weights after each fit, so a second fit cannot pass for the one that was scored."""

    def fit(self, X, y):
        self.weights_ = np.random.default_rng().normal(size=X.shape[1])
        return super().fit(X, y)

    def predict_proba(self, X):
        probabilities = 1 / (1 + np.exp(-X @ self.weights_))
        return np.column_stack([1 - probabilities, probabilities])


def run_study(directory, model, **options):
    options = {"seeds": 2, "floors": False, "review_errors": 12, "jobs": 1} | options
    return ct.evaluate(DATASET, {"first": model}, output_directory=directory, **options)


def read_cases(report):
    """Return the id, label, probability, true label and threshold of each row of the page's list."""
    index = json.loads(re.search(r'id="index".*?>(.*?)</script>', report.review_path.read_text("utf-8"))[1])
    return [
        (int(identifier), index["labels"][label], probability, truth, index["defaultThresholds"][label])
        for identifier, _, predictions in index["documents"]
        for label, probability, truth in predictions
    ]


def assert_cases_are_errors(cases, get_probability):
    assert cases
    for identifier, label, probability, truth, threshold in cases:
        assert probability == pytest.approx(get_probability(identifier, label), abs=1e-5)
        assert truth == DATASET.labels.values[identifier, DATASET.labels.names.index(label)]
        assert (probability >= threshold) != truth


def assert_cases_are_scored_errors(report, directory):
    [path] = directory.glob("restricted/results/first-seed0-*/predictions.parquet")
    predictions = pl.read_parquet(path).rows_by_key("id", named=True, unique=True)
    assert_cases_are_errors(read_cases(report), lambda row, label: predictions[row][f"probability: {label}"])


def test_review_errors_with_workers_then_resumed_gives_same_page_outside_report(tmp_path):
    report = run_study(tmp_path, LDA_MODEL, jobs=2)
    assert report.review_path == tmp_path / "restricted/index.html"
    assert stat.S_IMODE(report.review_path.stat().st_mode) == 0o600
    assert_cases_are_scored_errors(report, tmp_path)
    page = report.review_path.read_bytes()
    text = DATASET.texts[read_cases(report)[0][0]].encode()
    assert text in page
    assert not any(text in path.read_bytes() for path in tmp_path.glob("report/**/*.*"))

    updates = []
    assert run_study(tmp_path, LDA_MODEL, on_progress=updates.append).review_path.read_bytes() == page
    assert [fit_id.seed for fit_id in updates[0].pending] == [0]


def test_review_errors_added_to_finished_study_explains_the_classifier_that_scored(tmp_path):
    model = make_pipeline(CountVectorizer(), UnseededClassifier())
    assert run_study(tmp_path, model, review_errors=None).review_path is None
    assert not (tmp_path / "restricted/index.html").exists()
    report = run_study(tmp_path, model)
    assert_cases_are_scored_errors(report, tmp_path)

    cases = read_cases(report)
    strata = Counter((label, truth) for _, label, _, truth, _ in cases)
    assert len(cases) == 12
    assert len(strata) >= 3


def test_review_errors_larger_sample_is_superset_and_strata_are_even(tmp_path):
    small, large = (read_cases(run_study(tmp_path, LDA_MODEL, review_errors=count)) for count in (6, 1_000))
    assert set(small) < set(large)
    assert len({(label, truth) for _, label, _, truth, _ in small}) == 6


def test_review_errors_with_names_file_shows_topic_names(tmp_path):
    run_study(tmp_path / "study", LDA_MODEL, review_errors=None)
    ct.write_topic_names(tmp_path / "study", tmp_path / "names.csv")
    pl.read_csv(tmp_path / "names.csv").with_columns(name="my " + pl.col("topic")).write_csv(
        tmp_path / "names.csv"
    )
    report = run_study(tmp_path / "study", LDA_MODEL, names=tmp_path / "names.csv")
    assert "my topic_" in report.review_path.read_text("utf-8")


def test_review_errors_with_saved_predictor_samples_new_patients(tmp_path):
    predictor = ct.train_classifier(DATASET[:300], "tfidf")
    predictor.save(tmp_path / "saved")
    report = ct.evaluate(
        DATASET, predictor=tmp_path / "saved", output_directory=tmp_path / "out", review_errors=9
    )
    cases = read_cases(report)
    probabilities = predictor.predict_proba(DATASET.texts)
    assert_cases_are_errors(cases, lambda row, label: probabilities[row, predictor.labels_.index(label)])
    assert len(cases) == 9
    assert min(identifier for identifier, *_ in cases) >= 300


def test_review_errors_without_errors_writes_empty_page(tmp_path):
    texts = [f"{'chest pain' if index % 2 else 'dry cough'} {index}" for index in range(200)]
    notes = pl.DataFrame({"text": texts, "angina": [0, 1] * 100})
    report = ct.evaluate(notes, "tfidf", labels="angina", seeds=1, output_directory=tmp_path, review_errors=5)
    assert "Errors only: 0 of the 0 made" in report.review_path.read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"review_errors": 0}, "from 1 to 1,000, not 0"),
        ({"review_errors": 1_001}, "from 1 to 1,000, not 1001"),
        ({"review_errors": True}, "not True"),
        ({"review_errors": 5}, "Pass output_directory"),
    ],
)
def test_review_errors_with_invalid_option_raises_before_fitting(options, message):
    with pytest.raises(InputError, match=message):
        ct.evaluate(DATASET, "tfidf", **options)


def test_evaluate_rerun_without_review_errors_removes_the_earlier_page(tmp_path):
    page = run_study(tmp_path, "tfidf").review_path
    assert page.exists()
    assert run_study(tmp_path, "tfidf", review_errors=None).review_path is None
    assert not page.exists()
