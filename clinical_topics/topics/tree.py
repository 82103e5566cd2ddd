"""Derive the topic tree and each topic's top words from the word distributions.

Equation numbers are the HDDM paper's.
"""

import numpy as np
from numpy.typing import NDArray

WORD_POOL_SIZE = 30
LEADING_WORD_COUNT = 8
_MIN_REPLACEMENT_RATIO = 0.25  # Of the probability of a topic's eighth most probable word.
_TIE_TOLERANCE = 1e-3  # Relative.


def find_parents(components: NDArray, levels: NDArray) -> NDArray[np.int64]:
    """Find the topic one level up whose words overlap most with each topic's (equation 25), or -1."""
    parents = np.full(len(levels), -1)
    for level in range(1, levels.max() + 1):
        candidates = np.flatnonzero(levels == level - 1)
        overlaps = components[levels == level] @ components[candidates].T
        parents[levels == level] = candidates[overlaps.argmax(axis=1)]
    return parents


def compute_topic_overlap(first: NDArray, second: NDArray) -> NDArray:
    """Compute the Bhattacharyya coefficient of each pair of word distributions: 0 if disjoint, 1 if equal."""
    return np.sqrt(first) @ np.sqrt(second).T


def rank_words(
    components: NDArray, levels: NDArray, n: int, pool: int | None, allowed: NDArray[np.bool_] | None = None
) -> NDArray[np.intp]:
    """Return the columns of each topic's top `n` words: its `pool` most probable, re-ranked by equation 26.

    That equation divides a word's probability by its sum over the level's topics. Over a large vocabulary it
    would favour words so rare that only one topic has them, hence the pool.
    """
    columns = np.arange(components.shape[1]) if allowed is None else np.flatnonzero(allowed)
    probabilities = components[:, columns]
    candidates = _find_largest_columns(probabilities, len(columns) if pool is None else max(pool, n))
    if pool == 0:
        return columns[candidates]
    level_sums = np.stack([probabilities[levels == level].sum(axis=0) for level in range(levels.max() + 1)])
    specificity = np.take_along_axis(probabilities / level_sums[levels], candidates, axis=1)
    order = np.argsort(-specificity, axis=1, kind="stable")[:, :n]
    return columns[np.take_along_axis(candidates, order, axis=1)]


def select_top_words(
    components: NDArray,
    levels: NDArray,
    n: int,
    pool: int | None,
    allowed: NDArray[np.bool_] | None = None,
    parents: NDArray | None = None,
) -> list[NDArray[np.intp]]:
    """Select each topic's first `n` supported words, in the order of `rank_words`.

    With `parents`, a child's list differs from its parent's as `_demote_shared_words` describes.
    """
    pool_size = components.shape[1] if pool is None else max(pool, n)
    ranked = rank_words(components, levels, pool_size, pool, allowed)
    is_supported = np.take_along_axis(find_supported_words(components), ranked, axis=1)
    word_lists = [columns[mask] for columns, mask in zip(ranked, is_supported, strict=True)]
    if parents is not None:
        for topic in np.argsort(levels, kind="stable"):
            if parents[topic] >= 0:
                words = word_lists[topic]
                word_lists[topic] = _demote_shared_words(
                    words, components[topic, words], word_lists[parents[topic]]
                )
    return [columns[:n] for columns in word_lists]


def _demote_shared_words(
    words: NDArray[np.intp], probabilities: NDArray, parent_words: NDArray[np.intp]
) -> NDArray[np.intp]:
    """Reorder `words` so that at most half of the first eight are among the parent's first eight.

    The best of the shared words keep their ranks. The others follow the eighth word, as far as the topic has
    words with non-negligible `probabilities` to replace them.
    """
    is_shared = np.isin(words, parent_words[:LEADING_WORD_COUNT])
    is_demoted = is_shared & (is_shared.cumsum() > LEADING_WORD_COUNT // 2)
    eighth_probability = np.sort(probabilities)[-LEADING_WORD_COUNT:].min(initial=1)
    is_negligible = probabilities < _MIN_REPLACEMENT_RATIO * eighth_probability
    is_negligible[:LEADING_WORD_COUNT] = False
    leading = np.flatnonzero(~is_demoted & ~is_negligible)[:LEADING_WORD_COUNT]
    return np.concatenate([words[leading], np.delete(words, leading)])


def _find_largest_columns(rows: NDArray, n: int) -> NDArray[np.intp]:
    """Find the columns of each row's `n` largest values, ties in column order, without a full sort."""
    thresholds = np.partition(rows, -n, axis=1)[:, [-n]] if 0 < n < rows.shape[1] else 0
    candidates = np.flatnonzero((rows >= thresholds).any(axis=0))
    return candidates[np.argsort(-rows[:, candidates], axis=1, kind="stable")[:, :n]]


def find_supported_words(components: NDArray) -> NDArray[np.bool_]:
    """Mark, in topics x words, the probabilities that exceed their topic's smoothing.

    The words never assigned to a topic tie at its minimum, and ranking them would list the vocabulary in
    alphabetical order. A minimum that only one word has is not such a tie.
    """
    is_minimum = components <= components.min(axis=1, keepdims=True) * (1 + _TIE_TOLERANCE)
    return ~is_minimum | (is_minimum.sum(axis=1, keepdims=True) == 1)
