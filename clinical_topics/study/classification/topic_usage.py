"""What a report may say of a topic: the documents that use it, and the words that may be displayed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from clinical_topics.metrics.auc import compute_auc
from clinical_topics.privacy import MIN_PATIENTS, Mask
from clinical_topics.text import Corpus
from clinical_topics.topics import TopicModel

_MIN_TOKEN_COUNT = 0.5


def find_topic_usage(model: TopicModel, corpus: Corpus, proportions: NDArray) -> Mask:
    """Mark the `proportions` (documents, topics) of at least half a token or 1 / the size of their level."""
    token_counts = model.count_words(corpus).sum(axis=1)[:, None]
    level_sizes = np.bincount(model.levels_)[model.levels_]
    is_used = (proportions * token_counts >= _MIN_TOKEN_COUNT) | (proportions * level_sizes >= 1)
    return is_used & model.find_used_topics()


def find_displayable_words(model: TopicModel, corpus: Corpus, exclude: Sequence[str]) -> Mask:
    """Mark the words of `model` that `MIN_PATIENTS` patients of `corpus` use, except those in `exclude`."""
    is_excluded = replace(model.effective_tokenizer, exclude=tuple(exclude)).mark_excluded_terms(model.words_)
    return (model.term_counter_.count_groups_per_term(corpus) >= MIN_PATIENTS) & ~np.array(is_excluded)


def compute_topic_aucs(y: NDArray[np.floating], proportions: NDArray, is_used: Mask) -> NDArray[np.float64]:
    """Compute each topic's AUC for the label `y`. It is NaN for a topic that no document uses.

    A proportion that is not `is_used` counts as zero. It equals the prior divided by the document's length,
    so it would attribute the predictive value of length to the topic.
    """
    aucs = compute_auc(np.broadcast_to(y[:, None], proportions.shape), proportions * is_used)
    return np.where(is_used.any(axis=0), aucs, np.nan)
