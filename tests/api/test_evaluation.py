"""`evaluate` and `compare`, as a notebook calls them."""

import inspect
from pathlib import Path

import polars as pl
import pytest
import typer
from polars.testing import assert_frame_equal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import clinical_topics as ct
from clinical_topics.cli import app
from clinical_topics.config import TextConfig
from helpers.small_models import TOPIC_WORDS

FUNCTION_NAMES = {
    "demo": "run_demo",
    "synth": "write_database",
    "cohort": "build_cohort",
    "evaluate": "evaluate",
    "explain": "write_explanations",
    "fit": "fit_featurizer",
    "featurize": "write_features",
    "topics": "write_topics",
    "name-topics": "write_topic_names",
    "rating-sheet": "write_rating_sheet",
    "score-sheets": "score_rating_sheets",
    "compare": "compare",
    "concepts": "write_concepts",
    "train": "train_classifier",
    "predict": "write_predictions",
}
# Released Python names that differ from their flags. --words belongs to `TopicModel.get_topic_info`.
RENAMED_OPTIONS = {
    "cohort": {"notes": "notes_dir"},
    "compare": {"topics": "sizes", "bags": "word_order"},
    "topics": {"words": "model"},
}


def test_api_has_every_option_of_every_command():
    commands = typer.main.get_command(app).commands
    assert commands.keys() == FUNCTION_NAMES.keys()
    for name, command in commands.items():
        parameters = set(inspect.signature(getattr(ct, FUNCTION_NAMES[name])).parameters)
        if "input_options" in parameters:
            parameters |= set(inspect.signature(ct.read_dataset).parameters)
        options = {RENAMED_OPTIONS.get(name, {}).get(option.name, option.name) for option in command.params}
        assert options - {"source", "out"} <= parameters, name


def test_evaluate_frame_writes_the_commands_report(notes):
    notes.write_parquet("notes.parquet")
    app(
        [
            "evaluate",
            "notes.parquet",
            "--labels",
            "angina",
            "--models",
            "tfidf",
            "--seeds",
            "2",
            "--out",
            "cli",
        ],
        standalone_mode=False,
    )
    report = ct.evaluate(notes.to_pandas(), ["tfidf"], labels="angina", seeds=2, output_directory="python")
    assert report.path == Path("python/report/index.html")
    for name in ("auc.csv", "auc_by_seed.csv", "performance.csv"):
        assert Path("python/report", name).read_bytes() == Path("cli/report", name).read_bytes()


def test_evaluate_named_estimators_without_directory_leaves_no_file(notes):
    models = {
        "lda2": ct.LDA(2),
        "lda/grid": ct.LDA([1, 3]),
        "words": "tfidf",
        "mine": make_pipeline(CountVectorizer(), MultinomialNB()),
    }
    report = ct.evaluate(ct.read_dataset(notes, labels=["angina"]), models, seeds=2, jobs=1, floors=False)
    aucs = dict(report.auc.filter(label="angina")["model", "auc"].rows())
    assert list(aucs) == list(models)
    assert aucs["mine"] == aucs["lda/grid"] == 1
    assert list(Path().iterdir()) == []
    for display in (repr(report), report._repr_html_()):
        assert len(display) < 5000
        assert not any(value in display for value in (notes["text"][0][:30], "patient-", "note-"))


def test_evaluate_saved_predictor_tests_only_new_patients(notes):
    ct.train_classifier(notes[:80], "tfidf", labels="angina", output_directory="saved")
    report = ct.evaluate(notes, predictor="saved", labels="angina")
    assert len(report.results.study.ids) == 40
    assert report.auc["auc"][0] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": "angina"}, "already been read"),
        ({"seed": 3}, "seed is not a parameter"),
        ({"predictor": "saved", "seeds": 3}, "fits nothing"),
        ({"predictor": ct.TFIDF()}, "Save a fitted predictor"),
        ({"output_directory": "study", "cache": "study/cache"}, "cannot be inside"),
    ],
)
def test_evaluate_invalid_option_raises(notes, options, message):
    with pytest.raises(ct.InputError, match=message):
        ct.evaluate(ct.read_dataset(notes, labels="angina"), **options)
    assert list(Path().iterdir()) == []


def test_input_error_traceback_gives_python_spelling(notes):
    with pytest.raises(ct.InputError) as error:
        ct.evaluate(notes.rename({"patient_id": "owner"}), "tfidf", labels="angina")
    assert "--group is group=" in error.value.__notes__[0]
    assert "Python" not in str(error.value)


def test_compare_frame_and_dataset_give_equal_metrics(notes):
    from_frame = ct.compare(notes, "lda", "frame", sizes=[3], seeds=1)
    dataset = ct.read_dataset(notes, with_labels=False)
    from_dataset = ct.compare(dataset, ["lda"], "dataset", sizes=[3], seeds=1)
    metrics = ~pl.selectors.contains("seconds")
    assert_frame_equal(from_frame.table.select(metrics), from_dataset.table.select(metrics))
    assert Path("frame/report/index.html").is_file()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"jobs": -1}, "--jobs must be at least 1"),
        ({"models": {"mine": None}}, "must be a name or an estimator"),
        ({"config": {"head": "lightgbm"}}, "config must be a Config"),
        ({"config": ct.Config(models={"tfdif": {"vocabulary": 3}})}, "no model 'tfdif'"),
        ({"models": [make_pipeline(CountVectorizer(), MultinomialNB())], "head": "lightgbm"}, "of its own"),
    ],
)
def test_evaluate_invalid_model_option_raises(notes, options, message):
    with pytest.raises(ct.InputError, match=message):
        ct.evaluate(notes, labels="angina", seeds=1, **{"models": ["tfidf"]} | options)


def test_evaluate_frozen_estimator_raises(notes):
    fitted = make_pipeline(CountVectorizer(), MultinomialNB()).fit(notes["text"], notes["angina"])
    for model in (FrozenEstimator(fitted), make_pipeline(FrozenEstimator(fitted[0]), MultinomialNB())):
        with pytest.raises(ct.InputError, match="may have learned from test patients"):
            ct.evaluate(notes, [model], labels="angina", seeds=1)


def test_evaluate_failed_fit_without_directory_cites_no_deleted_file(notes):
    with pytest.raises(ct.TrainingError) as error:
        ct.evaluate(notes, {"mine": MultinomialNB()}, labels="angina", seeds=1, jobs=1)
    assert str(error.value) == "Model mine failed on seed 0: ValueError."
    assert isinstance(error.value.__cause__, ValueError)


@pytest.mark.parametrize("source", ["config", "tokenizer"])
def test_evaluate_excluded_words_are_hidden_for_every_model(notes, source):
    excluded = tuple(TOPIC_WORDS[0][:8])
    models = {"unfiltered": ct.LDA(3, sweeps=30, tokenizer=ct.Tokenizer())}
    config = ct.Config(TextConfig(exclude=excluded)) if source == "config" else None
    if source == "tokenizer":
        models["filtered"] = ct.TFIDF(tokenizer=ct.Tokenizer(exclude=excluded))
    notes = notes.rename({"angina": "label"})  # The name of the label is displayed, and is an excluded word.
    report = ct.evaluate(notes, models, seeds=1, jobs=1, floors=False, config=config)
    displayed = "".join(report.tables[name].write_json() for name in ("topics", "audit_terms", "shown_terms"))
    assert TOPIC_WORDS[0][8] in displayed
    assert [word for word in excluded if word in displayed] == []


def test_train_classifier_transformer_pipeline_uses_head(notes):
    predictor = ct.train_classifier(notes, CountVectorizer(), labels="angina", head="logistic-unscaled")
    assert predictor.get_settings()["head"] == "logistic-unscaled"


def test_train_classifier_pipeline_with_directory_raises_before_fit(notes):
    with pytest.raises(ct.InputError, match="cannot be saved"):
        ct.train_classifier(notes, MultinomialNB(), labels="angina", output_directory="saved")


def test_train_classifier_ignored_state_or_settings_warns(notes, caplog):
    config = ct.Config(TextConfig(exclude=("stent",)))
    ct.train_classifier(notes, ct.TFIDF(), labels="angina", config=config)
    assert caplog.text == ""
    ct.train_classifier(notes, ct.TFIDF().fit(notes["text"]), labels="angina")
    assert "already fitted" in caplog.text
    ct.train_classifier(notes, CountVectorizer(), labels="angina", config=config)
    assert "`exclude` and `lemmatize` do not apply" in caplog.text


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (ct.LDA(2), {}, "must be a list"),
        ([CountVectorizer()], {}, "a name or a topic model"),
        (["lda"], {"keep_copies": True}, "applies to split or cv"),
    ],
)
def test_compare_invalid_option_raises(notes, models, options, message):
    with pytest.raises(ct.InputError, match=message):
        ct.compare(notes, models, "comparison", **options)


def test_compare_texts_with_reader_option_raises(notes):
    with pytest.raises(ct.InputError, match="markup is not a parameter"):
        ct.compare(notes["text"].to_list(), ["lda"], "comparison", markup="strip")


def test_compare_integer_size_fits_one_size(notes):
    assert ct.compare(notes, "lda", "comparison", sizes=2, seeds=1).table["size"].to_list() == ["2", "1"]
