"""Choosing among a grid of parameter values on the validation set."""

from dataclasses import dataclass
from itertools import product
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from clinical_topics.classifiers.base import Classifier
from clinical_topics.errors import InputError
from clinical_topics.estimators.base import Arrays, convert_to_json
from clinical_topics.estimators.display import format_value
from clinical_topics.estimators.featurizer import LabeledCorpus
from clinical_topics.estimators.tags import ModelTags
from clinical_topics.heads.logistic import compute_validation_score
from clinical_topics.text import Corpus, Texts, Tokenizer

if TYPE_CHECKING:
    import torch

    from clinical_topics.topics import TopicModel


@dataclass(eq=False, repr=False)
class GridSearchClassifier(Classifier):
    """Fits every combination of a classifier's listed values, and keeps the best on the validation set.

    The criterion is macro AUC, then log loss. `evaluate` and `train` wrap any model with a grid in this.

    Parameters
    ----------
    estimator : Classifier
        A classifier with lists of candidate values for some parameters, its featurizer's included.

    Attributes
    ----------
    best_estimator_ : Classifier
        The chosen classifier, which `save` writes.
    best_params_ : dict
        The chosen values.

    Notes
    -----
    For `vocabulary`, a list of words is one value, and a list of numbers or of word lists is a grid.
    `device`, `tokenizer` and `random_state` cannot be grids.

    Examples
    --------
    >>> from clinical_topics import TFIDF, TextClassifier
    >>> texts = [f"pain {word} {day}" for day in range(20) for word in ("cough", "stent")]
    >>> search = GridSearchClassifier(TextClassifier(TFIDF(vocabulary=[1, 3])))
    >>> search.fit(texts, [1, 0] * 20).best_params_
    {'vocabulary': 3}
    """

    estimator: Classifier

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.estimator.name

    @property
    def random_state(self) -> int | None:  # type: ignore[override]
        return self.estimator.random_state

    @property
    def effective_tokenizer(self) -> Tokenizer:
        return self.estimator.effective_tokenizer

    @property
    def fit_device(self) -> "torch.device | None":
        return self.estimator.fit_device

    def get_model_tags(self) -> ModelTags:
        return self.estimator.get_model_tags()

    def find_grid(self) -> dict[str, list[Any]]:
        """Return no grid, because this class resolves that of `estimator`."""
        return {}

    def _make_candidates(self) -> list[Classifier]:
        grid = self.estimator.find_grid()
        combinations = (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))
        return [clone(self.estimator).set_params(**parameters) for parameters in combinations]

    def validate_parameters(self) -> None:
        if not isinstance(self.estimator, Classifier):
            value = format_value(self.estimator)
            raise InputError(f"estimator must be a Classifier, such as TextClassifier(LDA()), not {value}.")
        for candidate in self._make_candidates():
            candidate.validate_parameters()

    def prepare_corpus(self, corpus: Corpus) -> None:
        for candidate in self._make_candidates():
            candidate.prepare_corpus(corpus)

    def seconds_per_fit(self, corpus: Corpus) -> float | None:
        return sum(candidate.seconds_per_fit(corpus) or 0 for candidate in self._make_candidates()) or None

    def get_settings(self) -> dict[str, Any]:
        """Return the settings, with candidate lists for the grid parameters, which "grid" repeats."""
        grid = _remove_prefixes(self.estimator.find_grid())
        return self._make_candidates()[0].get_settings() | grid | {"grid": grid}

    def get_fingerprint(self) -> dict[str, Any]:
        return {"candidates": [candidate.get_fingerprint() for candidate in self._make_candidates()]}

    def _fit(self, training: LabeledCorpus, validation: LabeledCorpus) -> Arrays:
        def score_candidate(candidate: Classifier) -> tuple[float, float]:
            return compute_validation_score(validation.labels, candidate.scores(validation.corpus))

        # A generator of clones, so that at most two fitted models are in memory.
        fitted_candidates = (
            clone(candidate).fit_encoded(training, validation, self.target_)
            for candidate in self._make_candidates()
        )
        self.best_estimator_ = max(fitted_candidates, key=score_candidate)
        parameters = self.best_estimator_.get_params()
        chosen_values = {key: parameters[key] for key in self.estimator.find_grid()}
        self.fitted_on_ = self.best_estimator_.fitted_on_
        self.fitted_on_["best_params"] = _remove_prefixes(chosen_values)
        return {}

    def _compute_logits(self, corpus: Corpus) -> NDArray:
        return self.best_estimator_._compute_logits(corpus)

    def get_selected_model(self) -> Classifier:
        return self.best_estimator_

    def get_topic_model(self) -> "TopicModel | None":
        return self.best_estimator_.get_topic_model()

    def known_words(self, X: Texts) -> NDArray[np.int64]:
        return self.best_estimator_.known_words(X)

    def explain(self, X: Texts, n: int = 3) -> tuple[NDArray, NDArray[np.intp], NDArray]:
        return self.best_estimator_.explain(X, n)

    def save(self, directory: str | PathLike[str], **metadata: Any) -> None:
        """Save `best_estimator_` in `directory`, with this model's provenance and training record."""
        check_is_fitted(self)
        self.best_estimator_.training_record_ = self.training_record_
        self.best_estimator_.save(directory, **self.provenance_ | metadata)


def _remove_prefixes(parameters: dict[str, Any]) -> dict[str, Any]:
    """Return `parameters` as JSON, keyed as in the config file: `topics` for `featurizer__topics`."""
    return convert_to_json({key.rpartition("__")[2]: value for key, value in parameters.items()})
