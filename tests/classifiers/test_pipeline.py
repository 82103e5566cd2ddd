import numpy as np
import pytest
from sklearn.base import clone
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

from clinical_topics import TFIDF, Corpus, InputError
from clinical_topics.classifiers.pipeline import PipelineClassifier
from clinical_topics.config import Config, TextConfig, make_classifier
from clinical_topics.data import Labels
from clinical_topics.metrics.auc import compute_auc
from helpers.small_models import generate_topic_texts
from helpers.toy_studies import make_toy_dataset

TEXTS, TOPIC_IDS = generate_topic_texts(90)
NEW_TEXTS, NEW_TOPIC_IDS = generate_topic_texts(12, seed=1)
LABEL_MATRIX = np.eye(3, dtype=np.float32)[TOPIC_IDS]
PIPELINES = {
    "predict_proba": make_pipeline(CountVectorizer(), MultinomialNB()),
    "decision_function": make_pipeline(TfidfVectorizer(), LinearSVC()),
    "zero probabilities": make_pipeline(CountVectorizer(), RandomForestClassifier(5)),
    "supervised step": make_pipeline(CountVectorizer(), SelectKBest(chi2, k=20), LogisticRegression()),
    "search": GridSearchCV(make_pipeline(CountVectorizer(), MultinomialNB()), {}, cv=2),
    "multi-output": make_pipeline(TfidfVectorizer(), MultiOutputClassifier(LogisticRegression())),
    "built-in featurizer": make_pipeline(TFIDF(), LogisticRegression()),
    "sparse transformer": CountVectorizer(),
    "dense transformer": make_pipeline(TfidfVectorizer(), TruncatedSVD(4)),
}


def make_labels(kind):
    """Return labels with unknown values, and the expected label matrix of NEW_TEXTS."""
    column_count = 1 if kind == "binary" else 3
    values = LABEL_MATRIX[:, :column_count].copy()
    values[::7, 0 if kind == "multi-label" else slice(None)] = np.nan
    names = ("heart", "lung", "kidney")[:column_count]  # Not in sorted order.
    return Labels(kind, names, values), np.eye(3)[NEW_TOPIC_IDS, :column_count]


@pytest.mark.parametrize("kind", ["binary", "multi-class", "multi-label"])
@pytest.mark.parametrize("name", PIPELINES)
def test_pipeline_with_unknown_labels_scores_each_label_in_its_column(name, kind):
    labels, expected = make_labels(kind)
    model = make_classifier(PIPELINES[name], Config(), 0).fit(TEXTS, labels)
    scores = model.scores(NEW_TEXTS)
    assert np.isfinite(scores).all()
    assert (compute_auc(expected, scores) == 1).all()
    assert abs(model.compute_probabilities(scores) - expected).mean() < 0.3


def test_pipeline_aucs_equal_those_of_scikit_learn_on_same_rows():
    dataset = make_toy_dataset()
    texts = dataset.texts.to_list()
    y = dataset.labels.values
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression())
    model = PipelineClassifier(pipeline).fit(texts[:200], y[:200], validation=(texts[200:240], y[200:240]))
    expected = [clone(pipeline).fit(texts[:200], column[:200]).decision_function(texts) for column in y.T]
    assert compute_auc(y, model.scores(texts)) == pytest.approx(compute_auc(y, np.transpose(expected)))
    assert not hasattr(pipeline[0], "vocabulary_")


def test_pipeline_with_class_weight_receives_original_classes():
    y = np.where(TOPIC_IDS == 0, "case", "control")
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(class_weight={"case": 2, "control": 1}))
    predictions = PipelineClassifier(pipeline).fit(TEXTS, y).predict(NEW_TEXTS)
    assert predictions.tolist() == np.where(NEW_TOPIC_IDS == 0, "case", "control").tolist()


@pytest.mark.parametrize("kind", ["multi-class", "multi-label"])
def test_pipeline_with_class_absent_from_training_leaves_it_unfitted(kind):
    labels = Labels(kind, ("c", "absent", "b", "a"), np.insert(LABEL_MATRIX, 1, 0, axis=1))
    model = PipelineClassifier(PIPELINES["decision_function"]).fit(TEXTS, labels)
    assert model.fitted_labels_.tolist() == [True, False, True, True]
    assert (model.scores(NEW_TEXTS)[:, [0, 2, 3]].argmax(axis=1) == NEW_TOPIC_IDS).all()


def test_classifier_chain_fits_complete_labels_and_rejects_unknown_ones():
    model = PipelineClassifier(make_pipeline(TfidfVectorizer(), ClassifierChain(LogisticRegression())))
    assert (model.fit(TEXTS, LABEL_MATRIX).scores(NEW_TEXTS).argmax(axis=1) == NEW_TOPIC_IDS).all()
    with pytest.raises(InputError, match="unknown labels"):
        model.fit(TEXTS, make_labels("multi-label")[0])


def test_make_classifier_with_pipeline_sets_seed_and_ignores_text_config():
    config = Config(TextConfig(vocabulary=5), head="lightgbm")
    model = make_classifier(PIPELINES["dense transformer"], config, 7)
    assert model.pipeline[1].random_state == model.random_state == 7
    assert model.pipeline[0].vocabulary is None
    assert PIPELINES["dense transformer"][1].random_state is None
    assert model.get_settings()["head"] == "lightgbm"
    assert model.get_model_tags().requires_texts


def test_pipeline_settings_with_word_lists_contain_no_words():
    pipeline = make_pipeline(CountVectorizer(stop_words=["hopewell"], vocabulary={"zebra": 0}), LinearSVC())
    settings = PipelineClassifier(pipeline).get_shareable_settings()
    assert settings["steps"] == ["CountVectorizer", "LinearSVC"]
    assert "head" not in settings
    assert "hopewell" not in str(settings)
    assert "zebra" not in str(settings)


def test_pipeline_save_raises_and_writes_nothing(tmp_path):
    model = PipelineClassifier(PIPELINES["predict_proba"]).fit(Corpus(TEXTS), TOPIC_IDS)
    with pytest.raises(InputError, match="never use pickle"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("final_step", "message"), [(Ridge(), "needs scores"), (SVC(decision_function_shape="ovo"), "'ovr'")]
)
def test_make_classifier_with_pipeline_without_class_scores_raises(final_step, message):
    with pytest.raises(InputError, match=message):
        make_classifier(make_pipeline(CountVectorizer(), final_step), Config(), 0)
