"""The base class of the predictors that `evaluate` scores and `train` saves."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special
from sklearn import config_context
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from clinical_topics.classifiers.membership import build_training_record, find_training_texts
from clinical_topics.classifiers.thresholds import compute_default_thresholds, compute_operating_thresholds
from clinical_topics.errors import InputError
from clinical_topics.estimators.base import Arrays, BaseTextEstimator
from clinical_topics.estimators.featurizer import LabeledCorpus
from clinical_topics.estimators.tags import ModelTags
from clinical_topics.estimators.targets import Target, compute_prior_log_odds, has_both_classes
from clinical_topics.heads.calibration import fit_sigmoids
from clinical_topics.memoization import open_memo_scope
from clinical_topics.model_selection import GroupSampler
from clinical_topics.storage import read_manifest
from clinical_topics.storage.manifest import TRAINING_RECORD_FILE
from clinical_topics.text import Corpus, Texts, as_corpus

if TYPE_CHECKING:
    from clinical_topics.classifiers.explanations.closed_form import NormalizedLinearModel
    from clinical_topics.classifiers.explanations.results import Explanation
    from clinical_topics.topics import TopicModel

_LABELS_FILE = "labels.json"
_THRESHOLDS = "review.thresholds"
_OPERATING_THRESHOLDS = "operating.thresholds"


class Classifier(ClassifierMixin, BaseTextEstimator):
    """A scikit-learn classifier from texts to calibrated probabilities.

    A subclass implements `_fit` and `_compute_logits(corpus)`, which has a column per label. It receives
    labels as a matrix of 1, 0 and NaN (unknown), whatever the task. This class holds out the validation set,
    calibrates, saves and loads.

    Notes
    -----
    Calibration is Platt scaling, with a positive slope and a prior that shrinks each label's sigmoid towards
    the others' and towards the identity. `save` writes the record of the training data under restricted/. A
    pickled or deep-copied classifier has no such record.

    Examples
    --------
    >>> class LengthClassifier(Classifier):
    ...     def _fit(self, training, validation):
    ...         return {"mean": self.known_words(training.corpus).mean(keepdims=True)}
    ...     def _compute_logits(self, corpus):
    ...         return self.known_words(corpus)[:, None] - self.arrays_["mean"]
    >>> texts = ["cough " * length for length in range(1, 41)]
    >>> LengthClassifier().fit(texts, [0] * 20 + [1] * 20).predict(["cough"]).tolist()
    [0]
    """

    kind = "predictor"
    random_state: int | None = 0

    @abstractmethod
    def _fit(self, training: LabeledCorpus, validation: LabeledCorpus) -> Arrays:
        """Return the learned arrays, which become `arrays_`. `words_` and `target_` are already set."""

    @abstractmethod
    def _compute_logits(self, corpus: Corpus) -> NDArray:
        """Return uncalibrated log odds with a column per label. A row depends on its text alone."""

    def _select_vocabulary(self, corpus: Corpus) -> list[str]:
        """Return `words_` from the training `corpus`, for a model that has a vocabulary."""
        return []

    def get_model_tags(self) -> ModelTags:
        return replace(super().get_model_tags(), supervised=True)

    def seconds_per_fit(self, corpus: Corpus) -> float | None:
        """Estimate the duration of one fit on a prepared `corpus`. Models with short fits return None."""
        return None

    def fit(self, X: Texts, y: Any, *, groups: ArrayLike | None = None, validation: Any = None) -> Self:
        """Fit the model and calibrate it.

        Parameters
        ----------
        X : iterable of str or Corpus
            The training texts.
        y : array-like
            A column of classes, or a matrix or table of 1, 0 and NaN (unknown) with a column per label.
        groups : array-like, optional
            Each text's patient. By default each text is its own group.
        validation : (texts, labels), optional
            Data for early stopping, tuning and calibration. By default, 10% of the groups are held out.

        Returns
        -------
        self

        Examples
        --------
        >>> from clinical_topics import TFIDF, TextClassifier
        >>> texts = [f"{word} {day}" for day in range(20) for word in ("cough", "stent")]
        >>> model = TextClassifier(TFIDF()).fit(texts, ["lung", "heart"] * 20)
        >>> model.predict(["dry cough"]).tolist()
        ['lung']
        """
        target = Target.from_labels(y)
        training = LabeledCorpus.from_texts(as_corpus(X, groups), y, target)
        if validation is None:
            return self.fit_encoded(*self._hold_out_validation(training), target)
        corpus = as_corpus(validation[0])
        labels = target.encode_labels(validation[1], len(corpus))
        return self.fit_encoded(training, LabeledCorpus(corpus, labels, target.names), target)

    def _hold_out_validation(self, data: LabeledCorpus) -> tuple[LabeledCorpus, LabeledCorpus]:
        if len(np.unique(data.corpus.groups)) < 2:
            raise InputError("At least two patients are needed, as some are held out for validation.")
        sampler = GroupSampler.from_corpus(data.corpus, data.labels)
        is_validation = sampler.draw_validation_mask(self.random_state)
        if not is_validation.any():
            raise InputError(
                "No validation set can be held out: patients with identical texts stay together, and nearly "
                "all texts are duplicates. Remove the duplicates, or pass validation=(texts, labels)."
            )
        return data.select_rows(~is_validation), data.select_rows(is_validation)

    @config_context(transform_output="default")  # Internal transformers must return arrays.
    @open_memo_scope()
    def fit_encoded(self, training: LabeledCorpus, validation: LabeledCorpus, target: Target) -> Self:
        """Fit and calibrate on sets whose labels `target` has already encoded."""
        self._start_fit()
        self.target_ = target
        self._fit_words(training.corpus, self._select_vocabulary(training.corpus))
        self.fitted_on_ = {
            "documents": len(training.corpus),
            "groups": len(np.unique(training.corpus.groups)),
            "validation_documents": len(validation.corpus),
        }
        self.set_fitted_state(self.words_, self._fit(training, validation))
        is_fitted = has_both_classes(training.labels)
        logits = np.where(is_fitted, self._compute_logits(validation.corpus), 0)
        slopes, intercepts = fit_sigmoids(logits, validation.labels)
        prior_log_odds = compute_prior_log_odds(training.labels)
        self.arrays_["calibration.slopes"] = np.where(is_fitted, slopes, 0)
        self.arrays_["calibration.intercepts"] = np.where(is_fitted, intercepts, prior_log_odds)
        self.arrays_[_THRESHOLDS] = compute_default_thresholds(training.labels)
        probabilities = self.compute_probabilities(self._calibrate_logits(logits))
        self.arrays_[_OPERATING_THRESHOLDS] = compute_operating_thresholds(validation.labels, probabilities)
        self.training_record_ = build_training_record([training.corpus, validation.corpus])
        return self

    @property
    def labels_(self) -> tuple[str, ...]:
        """The names of the columns of `scores`."""
        return self.target_.names

    @property
    def fitted_labels_(self) -> NDArray[np.bool_]:
        """False for a label that had one class in training. It is predicted at its smoothed prevalence."""
        return self.arrays_["calibration.slopes"] > 0

    @property
    def review_thresholds_(self) -> NDArray[np.float64]:
        """Chart review's default threshold for each label: its training prevalence, or 0.5 in format 1."""
        return np.full(len(self.labels_), self.arrays_.get(_THRESHOLDS, 0.5), np.float64)

    @property
    def operating_thresholds_(self) -> NDArray[np.float64]:
        """Each label's thresholds for 90% validation-set sensitivity (first row) and specificity (second).

        A threshold is NaN if its class had fewer than 11 validation rows, and in format 1.
        """
        return np.full((2, len(self.labels_)), self.arrays_.get(_OPERATING_THRESHOLDS, np.nan), np.float64)

    @property
    def classes_(self) -> Any:
        """The classes, or for a multi-label task a row [0, 1] per label."""
        classes = self.target_.classes
        return np.tile([0, 1], (len(self.labels_), 1)) if classes is None else np.array(classes)

    @property
    def best_params_(self) -> dict[str, Any]:
        """The value that a grid search chose for each grid parameter. Empty without a grid."""
        return self.fitted_on_.get("best_params", {})

    def get_selected_model(self) -> "Classifier":
        """Return the fitted classifier that a grid search chose, or this one if there was no search."""
        return self

    def get_topic_model(self) -> "TopicModel | None":
        """Return the fitted topic model whose features the predictions come from, if there is one."""
        return None

    @config_context(transform_output="default")
    def scores(self, X: Texts) -> NDArray[np.float64]:
        """Compute the calibrated log odds from which AUCs are taken.

        Parameters
        ----------
        X : iterable of str or Corpus
            The texts.

        Returns
        -------
        ndarray
            A row per text and a column for each of `labels_`, for every kind of task.

        Examples
        --------
        >>> from clinical_topics import TFIDF, TextClassifier
        >>> texts = [f"{word} {day}" for day in range(20) for word in ("cough", "stent")]
        >>> TextClassifier(TFIDF()).fit(texts, [1, 0] * 20).scores(["cough", "stent"]).shape
        (2, 1)
        """
        check_is_fitted(self)
        corpus = as_corpus(X)
        logits = self._compute_logits(corpus) if len(corpus) else np.empty((0, len(self.labels_)))
        return self._calibrate_logits(logits)

    def _calibrate_logits(self, logits: NDArray) -> NDArray[np.float64]:
        slopes = self.arrays_["calibration.slopes"]
        scores = slopes * np.where(slopes > 0, logits, 0) + self.arrays_["calibration.intercepts"]
        return scores.astype(np.float64, copy=False)

    def compute_probabilities(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        """Convert `scores` to probabilities. A multi-class row is normalized to sum to 1."""
        if self.target_.kind == "multi-class":
            return special.softmax(special.log_expit(scores), axis=1)
        return special.expit(scores)

    def decision_function(self, X: Texts) -> NDArray[np.float64]:
        """Return `scores(X)`, as one dimension for a binary task."""
        scores = self.scores(X)
        return scores[:, 0] if self.target_.kind == "binary" else scores

    def predict_proba(self, X: Texts) -> NDArray[np.float64]:
        """Compute calibrated probabilities.

        Parameters
        ----------
        X : iterable of str or Corpus
            The texts.

        Returns
        -------
        ndarray
            A row per text, and a column for each of `classes_`, or of `labels_` in a multi-label task.

        Examples
        --------
        >>> from clinical_topics import TFIDF, TextClassifier
        >>> texts = [f"{word} {day}" for day in range(20) for word in ("cough", "stent")]
        >>> TextClassifier(TFIDF()).fit(texts, [1, 0] * 20).predict_proba(["cough"]).round().tolist()
        [[0.0, 1.0]]
        """
        probabilities = self.compute_probabilities(self.scores(X))
        if self.target_.kind == "binary":
            return np.hstack([1 - probabilities, probabilities])
        return probabilities

    def predict(self, X: Texts) -> NDArray:
        """Return the most probable class of each text of `X`, or a 0/1 label matrix at threshold 0.5."""
        probabilities = self.predict_proba(X)
        if self.target_.classes is None:
            return (probabilities > 0.5).astype(int)
        return self.classes_[probabilities.argmax(1)]

    def explain(self, X: Texts, n: int = 3) -> tuple[NDArray, NDArray[np.intp], NDArray]:
        """Raise an InputError. `TextClassifier.explain` serves the classifiers that have a topic model."""
        raise InputError(f"{self.name} has no topics to explain a prediction with.")

    def explain_text(
        self, text: str, *, label: str | Sequence[str] | None = None, sentences: int = 3
    ) -> "Explanation":
        """Find the sentences, terms and topics that raise and lower the predictions for one document.

        A sentence's contribution is the calibrated log odds that the document loses when it is deleted.
        Sentences that mask each other, by stating the same finding, share their joint loss.

        Parameters
        ----------
        text : str
            The document.
        label : str or sequence of str, optional
            The labels to explain, from `labels_`. By default, all.
        sentences : int, default=3
            The maximum number of sentences that raise a label's score, and of those that lower it.

        Returns
        -------
        Explanation

        Examples
        --------
        >>> from clinical_topics import TFIDF, TextClassifier
        >>> texts = [f"{word} {day}" for day in range(20) for word in ("cough", "stent")]
        >>> model = TextClassifier(TFIDF()).fit(texts, ["lung", "heart"] * 20)
        >>> text = "New stent. Dry cough."
        >>> [text[each.start : each.end] for each in model.explain_text(text)["lung"].sentences]
        ['Dry cough.', 'New stent.']
        """
        from clinical_topics.classifiers.explanations.explainer import explain_documents

        if not isinstance(text, str):
            raise InputError(f"text must be one string, not {type(text).__name__}.")
        return next(explain_documents(self, [text], labels=label, sentence_count=sentences))

    def build_linear_model(self, columns: NDArray) -> "NormalizedLinearModel | None":
        """Return the uncalibrated logits as a function of the terms `columns`, if they have this form."""
        return None

    def known_words(self, X: Texts) -> NDArray[np.int64]:
        """Count the tokens that the model can read.

        Parameters
        ----------
        X : iterable of str or Corpus
            The texts.

        Returns
        -------
        ndarray of int
            One count per text. Where it is 0, the prediction does not depend on the text.

        Examples
        --------
        >>> from clinical_topics import TFIDF, TextClassifier
        >>> texts = [f"{word} {day}" for day in range(20) for word in ("cough", "stent")]
        >>> TextClassifier(TFIDF()).fit(texts, [1, 0] * 20).known_words(["dry cough", "rash"]).tolist()
        [1, 0]
        """
        corpus = as_corpus(X)
        counts = (
            self.count_words(corpus) if self.words_ else corpus.get_counts(self.effective_tokenizer).matrix
        )
        return counts.sum(axis=1, dtype=np.int64)

    def has_seen(self, X: Texts) -> NDArray[np.bool_]:
        """Mark the texts of `X` that were in the training or validation set, ignoring case and spacing."""
        if not self.training_record_:
            raise InputError(
                f"has_seen needs the predictor's {TRAINING_RECORD_FILE}, which is missing or unreadable. "
                "A pickled or deep-copied predictor has none: use save and load."
            )
        return find_training_texts(self.training_record_, as_corpus(X))

    def __getstate__(self) -> dict[str, Any]:
        """Omit the training record from pickles, which users share as one file. `save` keeps it."""
        state = super().__getstate__()
        return state | {"training_record_": {}} if "training_record_" in state else state

    def _write_files(self, directory: Path) -> None:
        super()._write_files(directory)
        (directory / _LABELS_FILE).write_text(json.dumps(asdict(self.target_)), encoding="utf-8")

    def _read_files(self, directory: Path, terminology: Any) -> None:
        fields = json.loads((directory / _LABELS_FILE).read_bytes())
        self.target_ = Target(fields["kind"], tuple(fields["names"]), fields["classes"])
        super()._read_files(directory, terminology)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def read_label_names(directory: Path) -> list[str]:
    """Verify the predictor saved in `directory`, and return its label names without loading its model."""
    read_manifest(directory, "predictor")
    return json.loads((directory / _LABELS_FILE).read_bytes())["names"]
