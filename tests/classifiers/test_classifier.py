import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from clinical_topics import NBLR, TFIDF, InputError, Stack, TextClassifier, load
from clinical_topics.config import make_classifier, make_featurizer
from clinical_topics.heads.logistic import MultiLabelLogisticRegression
from clinical_topics.metrics.auc import compute_auc
from helpers.small_models import TINY_ENCODER_PATH, generate_topic_texts, make_small_model
from helpers.toy_studies import TINY_CONFIG, make_toy_dataset

TEXTS, TOPIC_IDS = generate_topic_texts(150)
CLASS_NAMES = np.array(["heart", "lung", "kidney"])[TOPIC_IDS]
LABEL_MATRIX = np.eye(3)[TOPIC_IDS]
MODELS = {
    "logistic": TextClassifier(make_small_model("lda")),
    "logistic-unscaled": TextClassifier(make_small_model("lda"), head="logistic-unscaled"),
    "lightgbm": TextClassifier(make_small_model("lda"), head="lightgbm"),
    "sparse-lightgbm": TextClassifier(TFIDF(), head="lightgbm"),
    "nblr": NBLR(),
    "stack": Stack((2, 3), steps=20, encoder=TINY_ENCODER_PATH),
}


@pytest.mark.parametrize("name", MODELS)
def test_classifier_after_refit_or_load_gives_same_correct_predictions(name, tmp_path):
    y = np.column_stack([LABEL_MATRIX, np.zeros(len(TEXTS))])
    y[::7, 0] = np.nan
    new_texts, topic_ids = generate_topic_texts(30, seed=1)
    model = clone(MODELS[name]).fit(TEXTS, y)
    probabilities = model.predict_proba(new_texts)
    assert (model.predict(new_texts)[:, :3] == np.eye(3)[topic_ids]).all()
    assert model.fitted_labels_.tolist() == [True, True, True, False]
    assert probabilities[:, 3] == pytest.approx(0.5 / 136)
    assert (clone(model).fit(TEXTS, y).predict_proba(new_texts) == probabilities).all()

    model.save(tmp_path / "saved")
    assert {path.suffix for path in tmp_path.rglob("?*.*")} == {".json", ".safetensors"}
    loaded = load(tmp_path / "saved")
    assert (loaded.predict_proba(new_texts) == probabilities).all()
    assert loaded.predict_proba(new_texts[:1]) == pytest.approx(probabilities[:1], abs=1e-3)
    assert np.isfinite(loaded.predict_proba([""])).all()
    assert loaded.predict_proba([]).shape == (0, 4)


@pytest.mark.parametrize(
    ("y", "scoring"),
    [
        (CLASS_NAMES, "roc_auc_ovr"),
        (pd.Series(CLASS_NAMES), "accuracy"),
        (TOPIC_IDS == 1, "roc_auc"),
        (np.where(TOPIC_IDS == 1, "a", "b"), "roc_auc"),
        (LABEL_MATRIX, "roc_auc"),
        (LABEL_MATRIX[:, :2], "average_precision"),
    ],
)
def test_cross_val_score_with_each_label_format_is_high(y, scoring):
    scores = cross_val_score(TextClassifier(TFIDF()), TEXTS, y, cv=2, scoring=scoring, error_score="raise")
    assert scores.min() > 0.95


def test_predict_with_string_classes_returns_them_with_normalized_probabilities():
    model = TextClassifier(TFIDF()).fit(TEXTS, [None, *CLASS_NAMES[1:]])
    assert model.classes_.tolist() == ["heart", "kidney", "lung"]
    assert model.predict(["cough sputum", "urine urea"]).tolist() == ["lung", "kidney"]
    assert model.predict_proba(["cough", "stent urea", ""]).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    "y", [TOPIC_IDS / 2, LABEL_MATRIX * 2, TOPIC_IDS[:9], TOPIC_IDS * 0, None, [[1], [1, 2]] * 75]
)
def test_fit_with_invalid_labels_raises(y):
    with pytest.raises(InputError):
        TextClassifier(TFIDF()).fit(TEXTS, y)


def test_fit_with_reordered_validation_labels_raises():
    y = pl.DataFrame(LABEL_MATRIX, ["a", "b", "c"])
    with pytest.raises(InputError, match="same order"):
        TextClassifier(TFIDF()).fit(TEXTS, y, validation=(TEXTS, y.select("b", "a", "c")))


def test_fit_with_groups_holds_out_whole_groups():
    model = TextClassifier(TFIDF()).fit(TEXTS, TOPIC_IDS, groups=np.arange(150) // 5)
    assert model.fitted_on_ == {"documents": 135, "groups": 27, "validation_documents": 15}


def test_logistic_head_on_topics_matches_regression_on_standardized_cube_roots():
    dataset = make_toy_dataset()
    texts = dataset.texts
    y = dataset.labels.values
    model = make_classifier("lda", TINY_CONFIG, 3)
    model.fit(texts[:200], y[:200], validation=(texts[200:240], y[200:240]))
    X = np.cbrt(make_featurizer("lda", TINY_CONFIG, 3).fit(texts[:200]).transform(texts))
    X = (X - X[:200].mean(axis=0)) / X[:200].std(axis=0)
    regression = MultiLabelLogisticRegression().fit(X[:200], y[:200], validation=(X[200:240], y[200:240]))
    assert (compute_auc(y, model.scores(texts)) == compute_auc(y, regression.decision_function(X))).all()


@pytest.mark.parametrize("head", ["logistic", "logistic-unscaled", "lightgbm"])
def test_explain_with_all_topics_gives_sorted_contributions_that_sum_to_score(head):
    model = clone(MODELS[head]).fit(TEXTS, LABEL_MATRIX)
    scores, _, contributions = model.explain(TEXTS, n=3)
    assert (scores == model.scores(TEXTS)).all()
    assert np.ptp(scores - contributions.sum(axis=2), axis=0).max() < 1e-3
    assert (np.diff(abs(contributions), axis=2) <= 0).all()


def test_unscaled_head_scores_are_linear_in_proportions():
    model = clone(MODELS["logistic-unscaled"]).fit(TEXTS, LABEL_MATRIX)
    weights = model.arrays_["coef"].T * model.arrays_["calibration.slopes"]
    assert np.ptp(model.scores(TEXTS) - model.featurizer_.transform(TEXTS) @ weights, axis=0).max() < 1e-3
