"""A split-merge move for LDA's sampler. When one topic is redundant, another often covers two themes."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from clinical_topics.topics.tree import compute_topic_overlap

_DUPLICATE_OVERLAP = 0.85
_DEAD_TOPIC_RATIO = 0.03  # Relative to the mean token count per topic.
_POWER_ITERATIONS = 30


def apply_split_merge_move(
    documents: NDArray, words: NDArray, assignments: NDArray, word_topics: NDArray, split_topics: set[int]
) -> bool:
    """Merge away a dead or duplicate topic, and reuse it to split the largest topic not in `split_topics`.

    Update `assignments` and `split_topics` in place, and return whether a move was made. A split of a
    homogeneous topic produces duplicates, which the next call merges again.
    """
    sizes = word_topics.sum(axis=0)
    distributions = (word_topics / np.maximum(sizes, 1)).T
    overlaps = compute_topic_overlap(distributions, distributions) - 2 * np.eye(len(sizes))
    is_dead = sizes < _DEAD_TOPIC_RATIO * sizes.mean()
    redundant = np.flatnonzero((overlaps.max(axis=1) > _DUPLICATE_OVERLAP) | is_dead)
    excluded = {*split_topics, *redundant.tolist()}
    candidates = [topic for topic in np.argsort(-sizes, kind="stable").tolist() if topic not in excluded]
    if not len(redundant) or not candidates:
        return False
    freed_topic = redundant[sizes[redundant].argmin()]
    assignments[assignments == freed_topic] = overlaps[freed_topic].argmax()
    split_topics.add(candidates[0])
    tokens = np.flatnonzero(assignments == candidates[0])
    assignments[tokens[_bisect_tokens(documents[tokens], words[tokens])]] = freed_topic
    return True


def _bisect_tokens(documents: NDArray, words: NDArray) -> NDArray[np.bool_]:
    """Mark the tokens whose document is positive on the first axis of a correspondence analysis."""
    table = sparse.csr_array((np.ones(len(words)), (documents, words)))
    lengths, frequencies = (np.maximum(table.sum(axis=axis), 1) for axis in (1, 0))
    coordinates = np.random.default_rng(0).normal(size=len(lengths))
    for _ in range(_POWER_ITERATIONS):
        coordinates = table @ (table.T @ coordinates / frequencies) / lengths
        coordinates -= coordinates[documents].mean()
        coordinates /= np.abs(coordinates[documents]).max() + 1e-30
    return coordinates[documents] > 0
