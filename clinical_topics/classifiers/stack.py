"""A weighted ensemble of classifiers on topics, terms and embeddings."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import optimize, special

from clinical_topics.classifiers.base import Classifier
from clinical_topics.classifiers.stack_members import (
    build_tree_input,
    compute_cross_fitted_logits,
    compute_embedding_logits,
    compute_word_logits,
    fit_embedding_member,
    fit_word_member,
    select_informative_terms,
)
from clinical_topics.estimators.base import Arrays
from clinical_topics.estimators.constraints import require_boolean
from clinical_topics.estimators.encoder_source import EncoderSource
from clinical_topics.estimators.featurizer import LabeledCorpus, Vocabulary
from clinical_topics.estimators.tags import ModelTags
from clinical_topics.heads.boosting import LightGBMHead
from clinical_topics.heads.linear import LinearHead
from clinical_topics.heads.naive_bayes import NEGATED_WEIGHT, compute_nblr_logits, fit_nblr
from clinical_topics.text import Corpus, Tokenizer
from clinical_topics.text.embeddings import DEFAULT_ENCODER, Precision
from clinical_topics.text.vocabulary import select_vocabulary
from clinical_topics.topics.hddm.model import DEFAULT_TOPICS, HDDM

_MEMBER_NAMES = ("topics", "words", "nblr", "trees", "embeddings")  # Format 1 lacks nblr and trees.
_ENCODER_PARAMETERS = ("encoder", "precision", "prompt")
_HDDM_PARAMETERS = ("topics", "steps", "device", "vocabulary", "tokenizer", "random_state")
_WEIGHT_PRIOR_STD = 0.25
_MIN_WEIGHT = 1e-3


@dataclass(eq=False, repr=False)
class Stack(Classifier):
    """A weighted sum of the logits of five classifiers.

    They are regressions on HDDM's topics and on scaled TF-IDF, `NBLR`, boosted trees on informative terms
    and every label's `NBLR` logit, and a kernel regression on embeddings.

    Parameters
    ----------
    topics, steps
        As for `HDDM`.
    embeddings : bool
        Whether to include the embedding member. If False, no encoder is loaded.
    encoder : str or path
        A sentence-transformers model's name or directory, or a .parquet file of precomputed vectors.
    precision : {"auto", "float32"}
        The encoder's precision. "auto" is half precision where the hardware supports it.
    prompt : str or None
        The prefix of every passage. None for the encoder's default, and "" for no prefix.
    device : str
        The device for HDDM and the encoder.
    vocabulary, tokenizer
        As for `TFIDF`.
    random_state : int or None
        The seed.

    Attributes
    ----------
    weights_ : dict of str to float
        The weight of each member.

    Notes
    -----
    The keys of `weights_` are "topics", "words", "nblr", "trees" and "embeddings". The trees read the 500
    most informative terms, and training logits that are cross-fitted by patient. The kernel regression has up
    to 2,048 anchors, each the mean of 11 training texts' vectors. The encoder's weights are not saved.

    Examples
    --------
    >>> Stack((16, 32), precision="float32")
    Stack(topics=(16, 32), precision='float32')
    """

    name = "stack"

    topics: int | Sequence[int] = DEFAULT_TOPICS
    _: KW_ONLY
    steps: int | None = None
    embeddings: bool = True
    encoder: str | Path = DEFAULT_ENCODER
    precision: Precision = "auto"
    prompt: str | None = None
    device: str = "auto"
    vocabulary: Vocabulary = None
    tokenizer: Tokenizer | None = None
    random_state: int | None = 0

    def get_model_tags(self) -> ModelTags:
        return replace(super().get_model_tags(), hierarchical=True, requires_encoder=bool(self.embeddings))

    def get_settings(self) -> dict[str, Any]:
        """Return the settings, without the encoder's if it is unused."""
        unused_keys = () if self.embeddings else _ENCODER_PARAMETERS
        return {key: value for key, value in super().get_settings().items() if key not in unused_keys}

    def validate_parameters(self) -> None:
        self._make_hddm().validate_parameters()
        require_boolean(self, "embeddings")
        super().validate_parameters()

    @property
    def fit_device(self) -> torch.device:
        """The device that the HDDM member is trained on."""
        return self._make_hddm().fit_device

    def _make_hddm(self) -> HDDM:
        return HDDM(**{name: getattr(self, name) for name in _HDDM_PARAMETERS})

    def _select_vocabulary(self, corpus: Corpus) -> list[str]:
        return select_vocabulary(corpus, self.effective_tokenizer, self.vocabulary)

    def _fit(self, training: LabeledCorpus, validation: LabeledCorpus) -> Arrays:
        self._hddm = self._make_hddm().fit(training.corpus, validation=validation.corpus)
        members = {"hddm": self._hddm.arrays_} | self._fit_members(training, validation)
        self._set_members(members)
        member_logits = self._compute_member_logits(validation.corpus)
        weights, intercepts = fit_weights(member_logits, validation.labels)
        members["stack"] = {"weights": weights, "intercepts": intercepts}
        return {f"{member}/{name}": array for member in members for name, array in members[member].items()}

    def _fit_members(self, training: LabeledCorpus, validation: LabeledCorpus) -> dict[str, Arrays]:
        y = training.labels
        topic_set = self._compute_topic_features(validation.corpus), validation.labels
        topic_features = self._compute_topic_features(training.corpus)
        counts = self._hddm.count_words(training.corpus)
        validation_counts = self._hddm.count_words(validation.corpus)
        term_weights = self.term_counter_.get_term_weights(NEGATED_WEIGHT)
        nblr = fit_nblr(counts, y, (validation_counts, validation.labels), term_weights)

        terms = select_informative_terms(counts, y)
        cross_fitted_logits = compute_cross_fitted_logits(counts, training, term_weights, nblr["C"].item())
        tree_input = build_tree_input(counts, terms, cross_fitted_logits)
        validation_logits = compute_nblr_logits(validation_counts, nblr)
        tree_set = build_tree_input(validation_counts, terms, validation_logits), validation.labels
        members = {
            "topics": LinearHead.fit(topic_features, y, topic_set, self.random_state),
            "words": fit_word_member(counts, y, (validation_counts, validation.labels), term_weights),
            "nblr": nblr,
            "trees": LightGBMHead.fit(tree_input, y, tree_set, self.random_state) | {"terms": terms},
        }
        if self.embeddings:
            vectors = self._embed_documents(training.corpus)
            embedding_set = self._embed_documents(validation.corpus), validation.labels
            rng = np.random.default_rng(self.random_state)
            groups = training.corpus.groups
            members["embeddings"] = fit_embedding_member(vectors, y, embedding_set, groups, rng)
        return members

    def _restore_state(self, arrays: Arrays) -> None:
        members: dict[str, Arrays] = {}
        for key, array in arrays.items():
            member, _, name = key.partition("/")
            members.setdefault(member, {})[name] = array
        self._set_members(members)
        self._hddm = self._make_hddm().set_fitted_state(self.words_, members["hddm"])
        names = [name for name in _MEMBER_NAMES if name in members]
        self.weights_ = dict(zip(names, arrays["stack/weights"].tolist(), strict=True))

    def _set_members(self, members: dict[str, Arrays]) -> None:
        self._members = members
        self._trees = LightGBMHead(members["trees"]) if "trees" in members else None

    def _compute_topic_features(self, corpus: Corpus) -> NDArray:
        return np.cbrt(self._hddm.compute_features(corpus))

    def _embed_documents(self, corpus: Corpus) -> NDArray:
        return EncoderSource(self).embed_passages(corpus).documents()

    def _compute_member_logits(self, corpus: Corpus) -> NDArray:
        """Return an array of shape (rows, labels, members), in the order of `_MEMBER_NAMES`."""
        members = self._members
        counts = self._hddm.count_words(corpus)
        topic_logits = LinearHead(members["topics"]).compute_logits(self._compute_topic_features(corpus))
        logits = [topic_logits, compute_word_logits(counts, members["words"])]
        if self._trees is not None:
            nblr_logits = compute_nblr_logits(counts, members["nblr"])
            tree_input = build_tree_input(counts, members["trees"]["terms"], nblr_logits)
            logits += [nblr_logits, self._trees.compute_logits(tree_input)]
        if "embeddings" in members:
            logits.append(compute_embedding_logits(self._embed_documents(corpus), members["embeddings"]))
        return np.dstack(logits)

    def _compute_logits(self, corpus: Corpus) -> NDArray:
        logits = self._compute_member_logits(corpus)
        return (logits * self.arrays_["stack/weights"]).sum(axis=2) + self.arrays_["stack/intercepts"]


def fit_weights(logits: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
    """Return a positive weight per member and an intercept per label that minimize the log loss.

    A Gaussian prior shrinks the result towards the unweighted mean of the members.
    """
    member_count = logits.shape[2]
    is_known = ~np.isnan(y)
    y = np.nan_to_num(y)
    means = logits.mean(axis=0, dtype=float)
    centered = logits - means
    prior_mean = np.concatenate([np.full(member_count, 1 / member_count), means.mean(axis=1)])
    prior_precision = np.concatenate([np.full(member_count, _WEIGHT_PRIOR_STD**-2), np.ones(y.shape[1])])

    def compute_loss(parameters: NDArray) -> tuple[float, NDArray]:
        scores = centered @ parameters[:member_count] + parameters[member_count:]
        penalty_gradient = prior_precision * (parameters - prior_mean)
        residuals = is_known * (special.expit(scores) - y)
        gradient = np.concatenate([np.einsum("rl,rlm->m", residuals, centered), residuals.sum(axis=0)])
        log_loss = -(is_known * special.log_expit((2 * y - 1) * scores)).sum()
        return log_loss + penalty_gradient @ (parameters - prior_mean) / 2, gradient + penalty_gradient

    bounds = [(_MIN_WEIGHT, None)] * member_count + [(None, None)] * y.shape[1]
    solution = optimize.minimize(compute_loss, prior_mean, jac=True, method="L-BFGS-B", bounds=bounds).x
    weights = solution[:member_count]
    return weights, solution[member_count:] - means @ weights
