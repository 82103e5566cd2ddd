"""The scikit-learn contract: its own estimator checks, data frame output and cross-validation."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.utils import estimator_checks

from clinical_topics import TFIDF, TextClassifier
from clinical_topics.estimators.registry import CLASSIFIERS, FEATURIZERS, get_model_class
from helpers.small_models import generate_topic_texts, make_small_model, to_dense

TEXTS, TOPIC_IDS = generate_topic_texts()
SHUFFLED_INDEX = np.random.default_rng(0).permutation(len(TEXTS))
STRING_INDEX = [f"note-{number}" for number in SHUFFLED_INDEX]
# scikit-learn's other checks fit on numeric matrices, so it skips them for estimators with string input.
ESTIMATOR_CHECKS = [
    estimator_checks.check_estimator_cloneable,
    estimator_checks.check_estimator_repr,
    estimator_checks.check_estimator_tags_renamed,
    estimator_checks.check_valid_tag_types,
    estimator_checks.check_mixin_order,
    estimator_checks.check_no_attributes_set_in_init,
    estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
    estimator_checks.check_parameters_default_constructible,
    estimator_checks.check_get_params_invariance,
    estimator_checks.check_set_params,
    estimator_checks.check_estimators_unfitted,
]


@pytest.mark.parametrize("name", [*FEATURIZERS, *CLASSIFIERS, "text-classifier"])
def test_estimator_without_fit_passes_scikit_learn_checks(name):
    estimator = TextClassifier(TFIDF()) if name == "text-classifier" else get_model_class(name)()
    for check in ESTIMATOR_CHECKS:
        check(type(estimator).__name__, clone(estimator))


@pytest.mark.parametrize("name", FEATURIZERS)
def test_column_transformer_with_pandas_output_keeps_rows_aligned(name):
    frame = pd.DataFrame({"text": TEXTS, "row": range(len(TEXTS))}, SHUFFLED_INDEX)
    columns = ColumnTransformer([("model", make_small_model(name), "text"), ("row", "passthrough", ["row"])])
    with config_context(transform_output="pandas"):
        fitted_output = columns.fit_transform(frame, TOPIC_IDS)
        output = columns.transform(frame.set_axis(STRING_INDEX))
    assert fitted_output.index.tolist() == SHUFFLED_INDEX.tolist()
    assert output.index.tolist() == STRING_INDEX
    model = pickle.loads(pickle.dumps(columns.named_transformers_["model"]))
    expected = np.column_stack([to_dense(model.transform(TEXTS)), range(len(TEXTS))])
    np.testing.assert_allclose(fitted_output, expected, atol=1e-6)
    np.testing.assert_allclose(output, expected, atol=1e-6)


@pytest.mark.parametrize("name", ["lda", "tfidf"])
@pytest.mark.parametrize("index", [SHUFFLED_INDEX, STRING_INDEX], ids=["shuffled", "string"])
def test_fit_transform_with_set_output_keeps_index(name, index):
    output = make_small_model(name).set_output(transform="pandas").fit_transform(pd.Series(TEXTS, index))
    assert output.index.tolist() == list(index)


@pytest.mark.parametrize("name", ["lda", "tfidf"])
@pytest.mark.parametrize("container", ["pandas", "polars"])
def test_classifier_with_global_frame_output_gives_same_probabilities(name, container):
    expected = TextClassifier(make_small_model(name)).fit(TEXTS, TOPIC_IDS).predict_proba(TEXTS)
    with config_context(transform_output=container):
        actual = TextClassifier(make_small_model(name)).fit(TEXTS, TOPIC_IDS).predict_proba(TEXTS)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("label_count", [2, 3])
@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_cross_val_predict_with_label_matrix_gives_column_per_label(method, label_count):
    labels = np.eye(3, dtype=int)[TOPIC_IDS, :label_count]
    predictions = cross_val_predict(TextClassifier(TFIDF()), TEXTS, labels, cv=2, method=method)
    assert predictions.shape == labels.shape
    assert roc_auc_score(labels, predictions) > 0.95
