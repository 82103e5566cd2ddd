"""A featurizer followed by a head."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from clinical_topics.classifiers.base import Classifier
from clinical_topics.classifiers.explanations.branches import TopicTree
from clinical_topics.classifiers.explanations.closed_form import NormalizedLinearModel
from clinical_topics.errors import InputError
from clinical_topics.estimators.base import Arrays
from clinical_topics.estimators.display import format_value
from clinical_topics.estimators.featurizer import Featurizer, LabeledCorpus
from clinical_topics.estimators.registry import get_featurizer_class
from clinical_topics.estimators.tags import ModelTags
from clinical_topics.estimators.tfidf import TFIDF, compute_sublinear_tf
from clinical_topics.heads.linear import LinearHead
from clinical_topics.heads.registry import HEADS, validate_head_name
from clinical_topics.storage import read_manifest
from clinical_topics.text import Corpus, Texts, Tokenizer, as_corpus
from clinical_topics.text.term_counter import TermCounter
from clinical_topics.topics import TopicModel

if TYPE_CHECKING:
    import torch

_FEATURIZER_DIRECTORY = "featurizer"
# Prior standard deviations of a coefficient, relative to that of the predicted label's own topic.
_OTHER_LABEL_PRIOR_SCALE = 0.07
_SUBTOPIC_PRIOR_SCALE = 0.025


@dataclass(eq=False, repr=False)
class TextClassifier(Classifier):
    """A head on the features of any featurizer. Both are fitted on the training set alone.

    Parameters
    ----------
    featurizer : Featurizer
        An unfitted featurizer, such as `HDDM()` or `TFIDF()`. The fitted copy is `featurizer_`.
    head : {"logistic", "logistic-unscaled", "lightgbm"}
        The final classifier, fitted per label. "logistic" is an L2 regression on TF-IDF, or on the
        standardized cube roots of topic proportions, with one strength for all labels, chosen by validation
        AUC. "logistic-unscaled" does not transform the proportions. "lightgbm" has up to 1,000 trees of 15
        leaves at a learning rate of 0.1, and stops on validation log loss.
    random_state : int or None
        The seed of the validation split and of LightGBM. The featurizer has its own.

    Examples
    --------
    >>> from clinical_topics import TFIDF
    >>> texts = [f"{word} {day}" for day in range(20) for word in ("cough", "stent")]
    >>> TextClassifier(TFIDF()).fit(texts, ["lung", "heart"] * 20).predict(["new stent"]).tolist()
    ['heart']
    """

    featurizer: Featurizer
    _: KW_ONLY
    head: str = "logistic"
    random_state: int | None = 0

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.featurizer.name

    @property
    def effective_tokenizer(self) -> Tokenizer:
        return self.featurizer.effective_tokenizer

    @property
    def fit_device(self) -> "torch.device | None":
        return self.featurizer.fit_device

    def get_model_tags(self) -> ModelTags:
        return replace(self.featurizer.get_model_tags(), supervised=True, uses_head=True)

    def validate_parameters(self) -> None:
        if not isinstance(self.featurizer, Featurizer):
            value = format_value(self.featurizer)
            raise InputError(f"featurizer must be a Featurizer, such as HDDM() or TFIDF(), not {value}.")
        validate_head_name(self.head)
        self.featurizer.validate_parameters()

    def prepare_corpus(self, corpus: Corpus) -> None:
        self.featurizer.prepare_corpus(corpus)

    def set_encoder(self, encoder: str) -> None:
        self.featurizer.set_encoder(encoder)
        self.featurizer_.set_encoder(encoder)

    def get_settings(self) -> dict[str, Any]:
        settings = {"model": self.featurizer.name, "head": self.head, "head_random_state": self.random_state}
        return settings | self.featurizer.get_settings()

    def _fit(self, training: LabeledCorpus, validation: LabeledCorpus) -> Arrays:
        self.featurizer_ = clone(self.featurizer).fit_encoded(training, validation)
        X = self._compute_head_input(training.corpus)  # Cross-fitted if the featurizer is supervised.
        X_validation = self._compute_head_input(validation.corpus.as_new_patients())
        validation_set = X_validation, validation.labels
        topic_model = self.get_topic_model()
        if self.head == "logistic" and topic_model is not None and topic_model.topic_labels_:
            prior_scales = _compute_prior_scales(topic_model, training.label_names, X.shape[1])
            return LinearHead.fit(X, training.labels, validation_set, self.random_state, prior_scales)
        return HEADS[self.head].fit(X, training.labels, validation_set, self.random_state)

    def _restore_state(self, arrays: Arrays) -> None:
        self.head_ = HEADS[self.head](arrays)

    def _compute_head_input(self, corpus: Corpus) -> Any:
        return self._transform_features(self.featurizer_.compute_features(corpus))

    def _transform_features(self, features: Any) -> Any:
        """Return `features`. Topic proportions are skewed towards zero, so their cube roots are used."""
        if self.get_topic_model() is None or self.head == "logistic-unscaled":
            return features
        return np.cbrt(features)

    def _compute_logits(self, corpus: Corpus) -> NDArray:
        return self.head_.compute_logits(self._compute_head_input(corpus.as_new_patients()))

    def get_topic_model(self) -> TopicModel | None:
        return self.featurizer_ if isinstance(self.featurizer_, TopicModel) else None

    @property
    def term_counter_(self) -> TermCounter:
        return self.featurizer_.term_counter_

    def known_words(self, X: Texts) -> NDArray[np.int64]:
        return self.featurizer_.count_words(X).sum(axis=1, dtype=np.int64)

    def build_linear_model(self, columns: NDArray) -> NormalizedLinearModel | None:
        # A subclass of either class may compute other logits.
        if type(self) is not TextClassifier or type(self.featurizer_) is not TFIDF or self.head == "lightgbm":
            return None
        idf = self.featurizer_.idf_[columns, None].astype(np.float64)
        return NormalizedLinearModel(compute_sublinear_tf, self.arrays_["coef"][:, columns].T * idf, idf**2)

    def iter_topic_contributions(
        self, proportions: NDArray, label_indices: Iterable[int]
    ) -> Iterator[NDArray]:
        """Yield each label's calibrated log odds by text and topic, relative to the average training text."""
        features = self._transform_features(proportions)
        for index in label_indices:
            yield self.arrays_["calibration.slopes"][index] * self.head_.compute_contributions(
                features, index
            )

    def explain(self, X: Texts, n: int = 3) -> tuple[NDArray, NDArray[np.intp], NDArray]:
        """Find the topics that contribute most to each score. Requires a topic model as the featurizer.

        Parameters
        ----------
        X : iterable of str or Corpus
            The texts.
        n : int
            The number of topics for each text and label. None is unused, hidden or an ancestor of another.

        Returns
        -------
        scores : ndarray of shape (texts, labels)
            As `scores(X)`.
        topics : ndarray of shape (texts, labels, n)
            Column indices of `featurizer_`, by decreasing absolute contribution.
        contributions : ndarray of shape (texts, labels, n)
            Log odds, relative to the average training text.

        Examples
        --------
        >>> from clinical_topics import LDA
        >>> texts = [f"{words} {day}" for day in range(20) for words in ("dry cough", "new stent")]
        >>> model = TextClassifier(LDA(2, sweeps=20)).fit(texts, [1, 0] * 20)
        >>> scores, topics, contributions = model.explain(["cough"], n=1)
        >>> topics.shape
        (1, 1, 1)
        """
        if (topic_model := self.get_topic_model()) is None:
            return super().explain(X, n)
        proportions = topic_model.compute_features(as_corpus(X).as_new_patients())
        is_format_1 = topic_model.displayable_words_ is None  # It must list the topics that it always has.
        tree = TopicTree(topic_model, is_flat=is_format_1)
        top_topics = []
        top_contributions = []
        for contributions in self.iter_topic_contributions(proportions, range(len(self.labels_))):
            top_topics.append(tree.select_unrelated_topics(contributions, n))
            top_contributions.append(np.take_along_axis(contributions, top_topics[-1], axis=1))
        scores = self._calibrate_logits(self.head_.compute_logits(self._transform_features(proportions)))
        return scores, np.stack(top_topics, 1), np.stack(top_contributions, 1)

    def _write_files(self, directory: Path) -> None:
        super()._write_files(directory)
        self.featurizer_.save(directory / _FEATURIZER_DIRECTORY)

    @classmethod
    def _from_settings(cls, settings: dict[str, Any], terminology: Any) -> Self:
        settings = dict(settings)
        featurizer_class = get_featurizer_class(settings.pop("model"))
        options = {"head": settings.pop("head"), "random_state": settings.pop("head_random_state")}
        return cls(featurizer_class._from_settings(settings, terminology), **options)

    def _read_files(self, directory: Path, terminology: Any) -> None:
        path = directory / _FEATURIZER_DIRECTORY
        manifest = read_manifest(path, "model", verify=False)  # The predictor's manifest covers these files.
        self.featurizer_ = type(self.featurizer).from_directory(path, manifest, terminology)
        self.featurizer_.provenance_ = self.provenance_
        super()._read_files(directory, terminology)


def _compute_prior_scales(topic_model: TopicModel, label_names: Sequence[str], column_count: int) -> NDArray:
    """Return scales, labels x columns, that keep hundreds of weak topics from diluting a label's own topic.

    Any columns after the topics are tabular features, which together get the own topic's variance.
    """
    topic_count = len(topic_model.levels_)
    scales = np.full((len(label_names), column_count), _SUBTOPIC_PRIOR_SCALE)
    scales[:, topic_count:] = max(column_count - topic_count, 1) ** -0.5
    for column, label in topic_model.topic_labels_.items():
        scales[:, column] = np.where(np.array(label_names) == label, 1, _OTHER_LABEL_PRIOR_SCALE)
    return scales
