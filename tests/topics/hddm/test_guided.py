"""No training patient's hddm-guided features leak that patient's labels."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

from clinical_topics import Corpus, GuidedHDDM, InputError, TextClassifier, load
from clinical_topics.metrics.auc import compute_auc
from clinical_topics.topics.hddm.label_topics import assign_label_parents
from helpers.small_models import generate_topic_texts, make_small_model
from helpers.unique_notes import generate_notes, run_command

NOTES = generate_notes(400, 2)
FIT_COMMAND = "fit train.csv --model hddm-guided --config small.toml --out model"
CHANCE_AUC = pytest.approx(0.5, abs=0.1)  # 3.5 standard errors for 400 patients.


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("small.toml").write_text("[models.hddm-guided]\ntopics = 2\nsteps = 4\nwarm_start = false\n")


def create_model():
    return GuidedHDDM(2, steps=4, warm_start=False)


def featurize_notes(notes, options=""):
    notes.write_csv("notes.csv")
    run_command(f"featurize model notes.csv {options} --out features.parquet")
    return pl.read_parquet("features.parquet")


@pytest.mark.parametrize("options", ["", "--group none"])
@pytest.mark.parametrize("dropped_columns", [[], ["patient_id"]])
def test_featurize_notes_of_training_encounters_scores_chance(dropped_columns, options):
    notes = NOTES.drop(dropped_columns)
    notes.write_csv("train.csv")
    run_command(f"{FIT_COMMAND} --unit encounter_id {'--group none' if dropped_columns else ''}")
    features = featurize_notes(notes.reverse(), options)
    assert features.columns[:3] == ["note_id", "n_tokens", "topic_0"]
    assert roc_auc_score(notes["label"].reverse(), features["topic_0"]) == CHANCE_AUC


def test_featurize_without_fitted_id_column_asks_for_group():
    NOTES.write_csv("train.csv")
    run_command(FIT_COMMAND)
    renamed = NOTES.select("note_id", "text", person=pl.col("patient_id").cast(pl.String).str.zfill(8))
    with pytest.raises(InputError, match=r"patient_id.*--group"):
        featurize_notes(renamed)
    features = featurize_notes(renamed, "--group person --keep person")
    assert features.drop("person").equals(featurize_notes(NOTES))
    expected = load("model").transform(Corpus(NOTES["text"]).as_new_patients())[:, 0]
    np.testing.assert_allclose(featurize_notes(renamed, "--group none")["topic_0"], expected)


def test_transform_truncated_texts_scores_chance_and_requires_groups():
    model = create_model().fit(NOTES["text"], NOTES["label"], groups=NOTES["patient_id"])
    truncated = NOTES["text"].str.head(100)
    features = model.transform(truncated, groups=NOTES["patient_id"].cast(float))
    assert roc_auc_score(NOTES["label"], features[:, 0]) == CHANCE_AUC
    with pytest.raises(InputError, match="groups="):
        model.transform(truncated)


@pytest.mark.parametrize("groups", [None, np.arange(800)], ids=["no ids", "an id per copy"])
def test_fit_transform_copies_across_patients_scores_chance(groups):
    notes = NOTES.unique("patient_id", maintain_order=True)
    notes = pl.concat([notes, notes.with_columns(pl.col("text").str.to_uppercase() + "\r\n")])
    features = create_model().fit_transform(notes["text"], notes["label"], groups=groups)
    assert roc_auc_score(notes["label"], features[:, 0]) == CHANCE_AUC


def test_classifier_fitted_with_groups_predicts_without_them():
    model = TextClassifier(create_model()).fit(NOTES["text"], NOTES["label"], groups=NOTES["patient_id"])
    with_ids = model.scores(Corpus(NOTES["text"], NOTES["patient_id"]))
    np.testing.assert_array_equal(model.scores(NOTES["text"]), with_ids)


def test_fit_names_label_topics_that_track_their_labels():
    texts, topics = generate_topic_texts()
    model = make_small_model("hddm-guided").fit(texts, np.array(["cardiac", "lung", "renal"])[topics])
    assert model.topic_labels_ == {0: "cardiac", 1: "lung", 2: "renal", 3: "no label"}
    assert "creatinine" in model.top_words(10)[2]
    assert model.transform(generate_topic_texts(9, seed=1)[0])[:, :3].argmax(axis=1).tolist() == [0, 1, 2] * 3
    with pytest.raises(InputError, match="learns from labels"):
        make_small_model("hddm-guided").fit(texts)


def test_fit_transform_with_patient_specific_words_scores_chance():
    """Labels are random by patient, and a patient's three notes share identifying rare words."""
    rng = np.random.default_rng(0)
    patients = np.arange(900) // 3
    patient_words = sparse.random_array((300, 3000), density=0.01, rng=rng).sign().tocsr()[patients]
    counts = patient_words + sparse.random_array((900, 3000), density=0.003, rng=rng).sign()
    corpus = Corpus.from_counts(counts, [f"w{i}" for i in range(3000)], patients)
    labels = (rng.random((300, 8)) < 0.4)[patients].astype(float)
    features = GuidedHDDM((4, 8), steps=40).fit_transform(corpus, labels)
    assert compute_auc(labels, features[:, :8]).mean() < 0.55


def test_fit_transform_with_rare_labels_scores_chance():
    rng = np.random.default_rng(0)
    counts = sparse.random_array((600, 300), density=0.05, rng=rng).sign()
    labels = rng.permuted(np.tile((np.arange(600) < 8)[:, None], 60), axis=0)
    corpus = Corpus.from_counts(counts, [f"w{i}" for i in range(300)])
    features = GuidedHDDM(2, steps=1).fit_transform(corpus, labels)
    assert compute_auc(labels, features[:, :60]).mean() == pytest.approx(0.5, abs=0.05)


def generate_labeled_corpus(row_count, label_count, seed=0):
    """Label i is the presence of word i, among 300 independent words."""
    counts = (
        sparse.random_array((row_count, 300), density=0.15, rng=np.random.default_rng(seed)).sign().tocsr()
    )
    return Corpus.from_counts(counts, [f"w{i}" for i in range(300)]), counts[:, :label_count].toarray()


@pytest.mark.parametrize(("label_count", "expected"), [(9, 170), (120, 256), (223, 256), (230, 263)])
def test_default_topics_keep_features_within_256_up_to_223_labels(label_count, expected, tmp_path):
    corpus, labels = generate_labeled_corpus(60, label_count)
    model = GuidedHDDM(steps=1, warm_start=False)
    features = model.fit_transform(corpus, labels)
    assert features.shape[1] == expected
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").transform(corpus), features)


def test_classifier_with_uninformative_subtopics_keeps_the_label_topics_auc():
    corpus, labels = generate_labeled_corpus(300, 4)
    labels = np.where(np.random.default_rng(2).random(labels.shape) < 0.15, 1 - labels, labels)
    model = TextClassifier(GuidedHDDM(steps=4, warm_start=False)).fit(corpus, labels)
    new_corpus, new_labels = generate_labeled_corpus(1000, 4, seed=1)
    label_topics = model.featurizer_.transform(new_corpus.as_new_patients())[:, :4]
    expected = compute_auc(new_labels, label_topics).mean()
    assert expected > 0.9
    assert compute_auc(new_labels, model.scores(new_corpus)).mean() > expected - 0.01


def test_assign_label_parents_reserves_subtopics_for_a_weaker_label_and_omits_noise():
    rng = np.random.default_rng(0)
    labels = np.column_stack([rng.random((2000, 2)) < 0.3, np.zeros(2000)]).astype(float)
    effects = np.array([[2, 2, 2, 2, 2, 0], [0, 0, 0, 0, 1, 0], [0, 0, 0, 0, 0, 0]])
    proportions = rng.random((2000, 6)) + labels @ effects
    assert assign_label_parents(labels, proportions).tolist() == [0, 0, 0, 0, 1, 3]
