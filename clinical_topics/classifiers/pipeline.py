"""An adapter that evaluates any scikit-learn text pipeline like the built-in models."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import _safe_indexing  # Documented as public, despite its name.

from clinical_topics.classifiers.base import Classifier
from clinical_topics.errors import InputError
from clinical_topics.estimators.base import Arrays
from clinical_topics.estimators.display import format_value
from clinical_topics.estimators.featurizer import Featurizer, LabeledCorpus
from clinical_topics.estimators.fingerprint import hash_object
from clinical_topics.estimators.tags import ModelTags
from clinical_topics.estimators.targets import has_both_classes
from clinical_topics.heads.registry import HEADS, validate_head_name
from clinical_topics.text import Corpus

_UNSUPERVISED_MODULES = ("sklearn.feature_extraction.", "sklearn.decomposition.")
_MAX_UNCOMPRESSED_LOGIT = 7


@dataclass(eq=False, repr=False)
class PipelineClassifier(Classifier):
    """A scikit-learn estimator on raw texts, with this package's validation split and calibration.

    `evaluate` wraps any scikit-learn estimator in this. A multi-label task gets one classifier per label,
    fitted on the rows where that label is known. The model cannot be saved, as that would need pickle.

    Parameters
    ----------
    pipeline : estimator
        Takes a list of strings, and has `predict_proba`, `decision_function` or `transform`. It is cloned.
    head : {"logistic", "logistic-unscaled", "lightgbm"}
        The final classifier, if `pipeline` only transforms.
    random_state : int or None
        The seed of the validation split and of LightGBM.

    Examples
    --------
    >>> from sklearn.feature_extraction.text import CountVectorizer
    >>> from sklearn.naive_bayes import MultinomialNB
    >>> texts = [f"{word} {day}" for day in range(20) for word in ("cough", "stent")]
    >>> model = PipelineClassifier(make_pipeline(CountVectorizer(), MultinomialNB()))
    >>> model.fit(texts, ["lung", "heart"] * 20).predict(["dry cough"]).tolist()
    ['lung']
    """

    name = "pipeline"

    pipeline: Any
    _: KW_ONLY
    head: str = "logistic"
    random_state: int | None = 0

    def get_model_tags(self) -> ModelTags:
        has_scores = hasattr(self.pipeline, "predict_proba") or hasattr(self.pipeline, "decision_function")
        return replace(super().get_model_tags(), requires_texts=True, uses_head=not has_scores)

    def validate_parameters(self) -> None:
        validate_head_name(self.head)
        if self.get_model_tags().uses_head and not hasattr(self.pipeline, "transform"):
            raise InputError(
                f"{format_value(self.pipeline)} must have predict_proba, decision_function or transform: "
                "an AUC needs scores."
            )
        for key, value in {"pipeline": self.pipeline, **self.pipeline.get_params()}.items():
            if isinstance(value, BaseEstimator) and clone(value) is value:
                raise InputError(
                    f"{key} is a {type(value).__name__}, which cannot be refitted on each training set and "
                    "may have learned from test patients. Pass the unfitted estimator."
                )
            if key.endswith("decision_function_shape") and value == "ovo":
                raise InputError(f"{key} must be 'ovr', which gives one score per class, not 'ovo'.")

    def prepare_corpus(self, corpus: Corpus) -> None:
        """Do nothing, because the pipeline reads the raw texts."""

    def get_settings(self) -> dict[str, Any]:
        steps = list(self.pipeline) if isinstance(self.pipeline, Pipeline) else [self.pipeline]
        step_names = [type(step).__name__ for step in steps]
        settings = {"model": self.name, "steps": step_names, "pipeline": format_value(self.pipeline)}
        head_settings = {"head": self.head} if self.get_model_tags().uses_head else {}
        return settings | head_settings | {"random_state": self.random_state}

    def get_fingerprint(self) -> dict[str, Any]:
        return super().get_fingerprint() | {"pipeline": hash_object(clone(self.pipeline))}

    def check_serializable(self) -> None:
        """Raise an InputError, because a scikit-learn pipeline can be saved only with pickle."""
        raise InputError(
            "A scikit-learn pipeline cannot be saved: saved models never use pickle. Save it yourself with "
            "joblib, or write it as a Featurizer or Classifier and call register_model."
        )

    def _fit(self, training: LabeledCorpus, validation: LabeledCorpus) -> Arrays:
        training = training.select_rows(~np.isnan(training.labels).all(axis=1))
        labels = training.labels
        y = self._decode_labels(labels)
        self.transformer_, classifier = self._split_pipeline()
        X = training.corpus.texts.to_list()
        if self.transformer_ is not None:
            X = self.transformer_.fit_transform(X, y)
        if classifier is None:
            validation_set = _to_float_matrix(self._transform_texts(validation.corpus)), validation.labels
            return HEADS[self.head].fit(_to_float_matrix(X), labels, validation_set, self.random_state)

        self.classifiers_: dict[int | None, Any] = {}  # By label index, or None for one of all labels.
        if self.target_.kind == "multi-label" and not isinstance(classifier[-1], ClassifierChain):
            for label_index in np.flatnonzero(has_both_classes(labels)).tolist():
                rows = np.flatnonzero(~np.isnan(labels[:, label_index]))
                label_y = labels[rows, label_index].astype(int)
                self.classifiers_[label_index] = clone(classifier).fit(_safe_indexing(X, rows), label_y)
        elif y is None:
            raise InputError("ClassifierChain cannot fit unknown labels. Pass its inner estimator instead.")
        elif has_both_classes(labels).any():
            self.classifiers_[None] = classifier.fit(X, y)
        return {}

    def _decode_labels(self, labels: NDArray) -> NDArray | None:
        """Return scikit-learn's `y`: the original classes, or a 0/1 matrix. None if any label is unknown."""
        if np.isnan(labels).any():
            return None
        if self.target_.kind == "multi-label":
            return labels.astype(int)
        is_binary = self.target_.kind == "binary"
        return self.classes_[labels[:, 0].astype(int) if is_binary else labels.argmax(axis=1)]

    def _split_pipeline(self) -> tuple[Any, Any]:
        """Return clones of the steps that all labels share and of the remaining steps. Either may be None."""
        pipeline = clone(self.pipeline)
        if self.get_model_tags().uses_head:
            return pipeline, None
        if not isinstance(pipeline, Pipeline):
            pipeline = make_pipeline(pipeline)
        final_name, final_step = pipeline.steps[-1]
        if isinstance(final_step, MultiOutputClassifier):  # Equivalent, and allows unknown labels.
            pipeline.set_params(**{final_name: final_step.estimator})
        shared_count = 0
        while shared_count < len(pipeline) - 1 and _is_unsupervised(pipeline[shared_count]):
            shared_count += 1
        return pipeline[:shared_count] if shared_count else None, pipeline[shared_count:]

    def _restore_state(self, arrays: Arrays) -> None:
        self.head_ = HEADS[self.head](arrays) if self.get_model_tags().uses_head else None

    def _transform_texts(self, corpus: Corpus) -> Any:
        texts = corpus.texts.to_list()
        return texts if self.transformer_ is None else self.transformer_.transform(texts)

    def _compute_logits(self, corpus: Corpus) -> NDArray:
        X = self._transform_texts(corpus)
        if self.head_ is not None:
            return self.head_.compute_logits(_to_float_matrix(X))
        logits = np.zeros((len(corpus), len(self.labels_)))
        for label_index, classifier in self.classifiers_.items():
            if label_index is not None:
                logits[:, label_index] = _compute_class_logits(classifier, X)[1]
            elif self.target_.classes is None:
                logits = _compute_chain_logits(classifier, X)
            else:
                class_logits = _compute_class_logits(classifier, X)
                for column, value in enumerate(self.target_.classes[-len(self.labels_) :]):
                    logits[:, column] = class_logits.get(value, 0)
        return logits


def _is_unsupervised(step: Any) -> bool:
    """Return whether `step` is known to ignore y. scikit-learn's tags do not tell: SelectKBest's say no."""
    if isinstance(step, Featurizer):
        return not step.get_model_tags().supervised
    return type(step).__module__.startswith(_UNSUPERVISED_MODULES)


def _to_float_matrix(X: Any) -> Any:
    return sparse.csr_array(X, dtype=np.float32) if sparse.issparse(X) else np.asarray(X, np.float32)


def _compute_class_logits(classifier: Any, X: Any) -> dict[Any, NDArray]:
    """Return one-vs-rest log odds, or decision values, for each of the classifier's `classes_`."""
    if hasattr(classifier, "predict_proba"):
        probabilities = np.asarray(classifier.predict_proba(X), float)
        # Summing the other classes keeps the precision that 1 - p loses near 1.
        logits = _compute_log_odds(probabilities, probabilities @ (1 - np.eye(probabilities.shape[1])))
    else:
        values = np.asarray(classifier.decision_function(X))
        logits = np.column_stack([-values, values]) if values.ndim == 1 else values
    return dict(zip(np.asarray(classifier.classes_).tolist(), logits.T, strict=True))


def _compute_chain_logits(chain: Any, X: Any) -> NDArray:
    if not hasattr(chain, "predict_proba"):
        return chain.decision_function(X)
    probabilities = chain.predict_proba(X).astype(float)
    return _compute_log_odds(probabilities, 1 - probabilities)


def _compute_log_odds(probabilities: NDArray, complements: NDArray) -> NDArray:
    """Return finite log odds. Extremes are compressed monotonically, so they cannot dominate calibration."""
    smallest = np.finfo(float).tiny
    log_odds = np.log(np.maximum(probabilities, smallest)) - np.log(np.maximum(complements, smallest))
    clipped = log_odds.clip(-_MAX_UNCOMPRESSED_LOGIT, _MAX_UNCOMPRESSED_LOGIT)
    return clipped + np.arcsinh(log_odds - clipped)
