"""The base class of transformers from texts to feature columns."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from clinical_topics.errors import InputError
from clinical_topics.estimators.base import Arrays, BaseTextEstimator
from clinical_topics.estimators.targets import Target
from clinical_topics.memoization import IdentityKey, memoize, open_memo_scope
from clinical_topics.privacy import MIN_PATIENTS
from clinical_topics.text import Corpus, Texts, as_corpus
from clinical_topics.text.vocabulary import select_vocabulary

Vocabulary = int | Sequence[str] | None
_DISPLAYABLE_WORDS = "displayable_words"


@dataclass(frozen=True)
class LabeledCorpus:
    """A training or validation set. `labels` has a row per text and a column per name: 1, 0 or NaN."""

    corpus: Corpus
    labels: NDArray[np.float32] | Any = None  # None only for a featurizer, so classifiers need not check.
    label_names: tuple[str, ...] = ()

    @classmethod
    def from_texts(cls, texts: Texts, y: Any, target: Target | None) -> "LabeledCorpus":
        corpus = as_corpus(texts)
        if target is None or y is None:
            return cls(corpus)
        return cls(corpus, target.encode_labels(y, len(corpus)), target.names)

    def select_rows(self, rows: NDArray) -> "LabeledCorpus":
        return LabeledCorpus(self.corpus[rows], self.labels[rows], self.label_names)


def _get_fit_key(model: "Featurizer", training: LabeledCorpus, validation: LabeledCorpus | None) -> Any:
    """Return what determines a fit. None if it is unseeded, or if third-party code may keep other state."""
    parameters = model.get_params(deep=False)
    is_built_in = type(model).__module__.startswith("clinical_topics.")
    if not is_built_in or parameters.get("random_state", 0) is None:
        return None
    is_supervised = model.get_model_tags().supervised
    sets = [vars(data) if is_supervised else data.corpus for data in (training, validation) if data]
    return type(model), parameters, sets


def _get_features_key(model: "Featurizer", corpus: Corpus) -> Any:
    """Return what determines features: `arrays_` is a new object after each fit. None if there was none."""
    return (IdentityKey(model.arrays_), corpus) if hasattr(model, "arrays_") else None


class Featurizer(TransformerMixin, BaseTextEstimator):
    """A scikit-learn transformer from texts to named columns.

    A subclass implements `_fit`, `_transform` and `get_feature_names_out`, and may take these parameters.

    Parameters
    ----------
    vocabulary : int, list of str or None
        None for every word that at least 3 training groups use, a number for that many of the most
        frequent, or a list for exactly those words.
    tokenizer : Tokenizer or None
        Lemmatizes, excludes words or maps concepts.

    Examples
    --------
    >>> class WordPresence(Featurizer):
    ...     def _fit(self, training, validation):
    ...         return {}
    ...     def _transform(self, corpus):
    ...         return self.count_words(corpus).sign()
    ...     def get_feature_names_out(self, input_features=None):
    ...         return np.array(self.words_, dtype=object)
    >>> WordPresence().fit(["dry cough"] * 3).transform(["cough cough"]).toarray().tolist()
    [[1.0, 0.0]]
    """

    kind = "model"
    vocabulary: Vocabulary = None

    @abstractmethod
    def _fit(self, training: LabeledCorpus, validation: LabeledCorpus | None) -> Arrays:
        """Return the learned arrays, which become `arrays_`. `words_` is already set."""

    @abstractmethod
    def _transform(self, corpus: Corpus) -> Any:
        """Return an array or a sparse matrix with one row per text, which depends on that text alone."""

    @abstractmethod
    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return the name of each feature column. `input_features` is ignored."""

    def fit(
        self, X: Texts, y: Any = None, *, groups: ArrayLike | None = None, validation: Any = None
    ) -> Self:
        """Select the vocabulary and fit the model.

        Parameters
        ----------
        X : iterable of str or Corpus
            The training texts.
        y : array-like, optional
            Labels, as for `Classifier.fit`. Only supervised models read them.
        groups : array-like, optional
            Each text's patient. By default each text is its own group.
        validation : texts or (texts, labels), optional
            Held-out data for early stopping. By default, a model that needs it holds out 10% of the groups.

        Returns
        -------
        self

        Examples
        --------
        >>> from clinical_topics import TFIDF
        >>> TFIDF().fit(["dry cough", "cough", "wet cough"]).words_
        ['cough']
        """
        is_supervised = self.get_model_tags().supervised
        if is_supervised and y is None:
            raise InputError(f"{self.name} learns from labels, but y is None. Pass y.")
        target = Target.from_labels(y) if is_supervised else None
        training = LabeledCorpus.from_texts(as_corpus(X, groups), y, target)
        if isinstance(validation, tuple) and len(validation) == 2 and not isinstance(validation[0], str):
            validation = LabeledCorpus.from_texts(validation[0], validation[1], target)
        elif validation is not None:
            validation = LabeledCorpus(as_corpus(validation))
        return self.fit_encoded(training, validation)

    @open_memo_scope()
    def fit_encoded(self, training: LabeledCorpus, validation: LabeledCorpus | None) -> Self:
        """Fit on sets whose labels are already encoded."""
        self._start_fit()
        corpus = training.corpus
        if not len(corpus):
            raise InputError("There are no texts to fit on.")
        self._fit_words(corpus, select_vocabulary(corpus, self.effective_tokenizer, self.vocabulary))
        self.fitted_on_ = {"documents": len(corpus), "groups": len(np.unique(corpus.groups))}
        arrays, self.fitted_on_ = self._learn_state(training, validation)
        group_counts = self.term_counter_.count_groups_per_term(corpus)
        arrays = arrays | {_DISPLAYABLE_WORDS: group_counts >= MIN_PATIENTS}
        return self.set_fitted_state(self.words_, arrays)

    @memoize(max_entries=8, key=_get_fit_key)
    def _learn_state(
        self, training: LabeledCorpus, validation: LabeledCorpus | None
    ) -> tuple[Arrays, dict[str, Any]]:
        """Return the arrays of `_fit`, and `fitted_on_`, to which it may add."""
        with config_context(transform_output="default"):  # Internal transformers must return arrays.
            return self._fit(training, validation), self.fitted_on_

    @property
    def displayable_words_(self) -> NDArray[np.bool_] | None:
        """A mask of the `words_` that at least 11 training groups use. None for a format 1 model."""
        return self.arrays_.get(_DISPLAYABLE_WORDS)

    def hide_words(self, words: Sequence[str]) -> None:
        """Remove from `displayable_words_` each term that is or contains one of `words`."""
        if words and self.displayable_words_ is not None:
            tokenizer = replace(self.effective_tokenizer, exclude=tuple(words))
            is_displayable = self.displayable_words_ & ~np.array(tokenizer.mark_excluded_terms(self.words_))
            self.set_fitted_state(self.words_, self.arrays_ | {_DISPLAYABLE_WORDS: is_displayable})

    @property
    def requires_groups(self) -> bool:
        """Whether `transform` needs each text's patient, as a model that was cross-fitted by patient does."""
        return False

    def transform(self, X: Texts, *, groups: ArrayLike | None = None) -> Any:
        """Compute the features of each text, independently of the other texts.

        Parameters
        ----------
        X : iterable of str or Corpus
            The texts.
        groups : array-like, optional
            Each text's patient. It is read only if `requires_groups` is true.

        Returns
        -------
        ndarray, sparse array or DataFrame
            One row per text, in the container that `set_output` selects.

        Examples
        --------
        >>> from clinical_topics import TFIDF
        >>> TFIDF().fit(["dry cough"] * 3).transform(["cough"]).shape
        (1, 2)
        """
        return self._compute_output(as_corpus(X, groups))

    def fit_transform(
        self, X: Texts, y: Any = None, *, groups: ArrayLike | None = None, validation: Any = None
    ) -> Any:
        """Call `fit` with these arguments and return the features of `X`, tokenizing it once."""
        corpus = as_corpus(X, groups)
        # Calling `transform` here would build a data frame from `corpus`, without the index of X.
        return self.fit(corpus, y, validation=validation)._compute_output(corpus)

    @memoize(max_entries=2, key=_get_features_key)
    def compute_features(self, corpus: Corpus) -> Any:
        """Return the features of `corpus` as an array or a sparse matrix, ignoring `set_output`."""
        check_is_fitted(self)
        with config_context(transform_output="default"):
            return self._transform(corpus)

    def _compute_output(self, corpus: Corpus) -> Any:
        """Return the features, dense if `set_output` selects a data frame, which cannot be sparse."""
        features = self.compute_features(corpus)
        output_config = getattr(self, "_sklearn_output_config", {})
        container = output_config.get("transform", get_config()["transform_output"])
        return features.toarray() if container != "default" and sparse.issparse(features) else features
