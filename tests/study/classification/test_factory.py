"""The `models` argument of a study: names, estimators, pipelines and grids, under the user's names."""

import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from clinical_topics import LDA, TFIDF, InputError
from clinical_topics.config import Config
from clinical_topics.report import write_report
from clinical_topics.study import open_folder, plan_study, read_features, run_study
from clinical_topics.study.classification.factory import ClassifierSpec, expand_models
from helpers.toy_studies import make_toy_dataset, run_toy_study

DATASET = make_toy_dataset()
NOTEBOOK_SCRIPT = """
import sys
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from clinical_topics import LDA, threads
from clinical_topics.config import Config
from clinical_topics.estimators.registry import register_model
from helpers.toy_studies import make_toy_dataset, run_toy_study

class ShortLDA(LDA):
    name = "short-lda"

threads.cpu_count = lambda: 2
register_model("short-lda", ShortLDA)
models = {
    "registered": "short-lda",
    "pipeline": make_pipeline(CountVectorizer(analyzer=lambda text: text.split()), MultinomialNB()),
}
config = Config(models={"short-lda": {"topics": 4, "sweeps": 20}})
results, _ = run_toy_study(make_toy_dataset(), sys.argv[1], models, seeds=1, config=config, jobs=2)
print(results.scores.auc.filter(label="macro", model="pipeline")["auc"].item(), *set(results.topics["model"]))
"""


def make_bayes_pipeline(alpha=1.0):
    return make_pipeline(CountVectorizer(), MultinomialNB(alpha=alpha))


def test_expand_models_paper_expands_to_six_models_in_place():
    expected = ["tfidf", "lda", "hlda", "bertopic+umls", "bilstm", "hbert", "hddm"]
    assert list(expand_models(["tfidf", "paper", "lda"], Config())) == expected


@pytest.mark.parametrize(
    ("models", "expected"),
    [
        (["hddm+features", "bilstm"], ["hddm+features", "bilstm"]),
        (["bilstm"], ["bilstm", "features"]),
        ({"a": LDA(4), "b": make_bayes_pipeline()}, ["a", "b", "features", "a+features"]),
    ],
)
def test_expand_models_unrequested_features_join_each_featurizer(models, expected):
    assert list(expand_models(models, Config(), has_features=True)) == expected


def test_expand_models_suffix_of_user_name_has_no_effect():
    assert expand_models({"lda+features": "tfidf"}, Config()) == {"lda+features": ClassifierSpec("tfidf")}


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ({"note-volume": "tfidf"}, "reference model"),
        (["demographics"], "reference model"),
        ({" ": "tfidf"}, "non-blank"),
        ({16: "lda"}, "non-blank"),
        ([LDA(2), LDA(3)], "Two models are named 'lda'"),
        ("tfidf", "list of models"),
        (make_bayes_pipeline(), "list of models"),
        ([], "list of models"),
        (["lda+features"], "--features FILE"),
    ],
)
def test_plan_study_invalid_models_are_rejected(models, message):
    with pytest.raises(InputError, match=message):
        plan_study(DATASET, models, 1)


def test_expand_models_reserved_names_are_rejected():
    with pytest.raises(InputError, match="adds a model named features"):
        expand_models({"features": "lda"}, Config(), has_features=True)
    with pytest.raises(InputError, match="paper, a reserved name"):
        expand_models(["paper"], Config(models={"paper": {"model": "lda"}}))


def test_run_study_estimator_gives_same_scores_as_its_name(tmp_path):
    models = {"name": "lda", "estimator": LDA(8, sweeps=200, random_state=99)}
    per_seed = run_toy_study(DATASET, tmp_path, models)[0].scores.per_seed
    assert per_seed.filter(model="name")["auc"].equals(per_seed.filter(model="estimator")["auc"])


def test_run_study_arbitrary_names_give_safe_distinct_paths(tmp_path):
    names = ["../../x", "/a/b", "Model", "model", "*", "^.*$", "Label", "é" * 150, "lda+umls"]
    models = dict.fromkeys(names, "tfidf") | {"a/../b": LDA(4, sweeps=20)}
    results, _ = run_toy_study(DATASET, tmp_path / "study", models, seeds=1)
    assert [path.name for path in tmp_path.iterdir()] == ["study"]
    entries = {path.name.lower() for path in (tmp_path / "study/restricted/results").iterdir()}
    assert len(entries) == len(models)
    assert list(json.loads((tmp_path / "study/manifest.json").read_bytes())["results"]) == list(models)
    assert set(results.scores.auc["model"]) == set(models)
    assert set(results.topics["model"]) == {"a/../b"}
    assert "^.*$" in write_report(results, tmp_path / "study/report").read_text("utf-8")


def test_run_study_changed_estimator_under_same_name_is_refitted(tmp_path):
    def list_new_fits(pipeline, featurizer):
        return run_toy_study(DATASET, tmp_path, {"bayes": pipeline, "words": featurizer}, seeds=1)[1]

    assert len(list_new_fits(make_bayes_pipeline(), TFIDF())) == 2
    assert list_new_fits(make_bayes_pipeline(), TFIDF()) == []
    assert list_new_fits(make_bayes_pipeline(alpha=0.5), TFIDF()) == [("bayes", 0)]
    assert list_new_fits(make_bayes_pipeline(), TFIDF(vocabulary=20)) == [("words", 0)]


def test_read_grid_choices_records_each_seed(tmp_path):
    features = read_features(pl.DataFrame({"doc_id": DATASET.ids, "is_icu": DATASET.ids % 2}), DATASET)
    models = {"grid": LDA([1, 8], sweeps=50)}
    with open_folder(tmp_path, plan_study(DATASET, models, 2, features=features)) as directory:
        run_study(directory, 1)
        assert directory.read_grid_choices().rows() == [
            (name, seed, "topics", "8") for seed in range(2) for name in ("grid", "grid+features")
        ]
        assert directory.load_topic_model(directory.study.fit_ids[0]).topics == 8


def test_run_study_notebook_estimators_reach_worker_processes(tmp_path):
    command = [sys.executable, "-c", NOTEBOOK_SCRIPT, tmp_path]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True).split()
    assert float(output[0]) > 0.8
    assert output[1:] == ["registered"]
