"""Topic coherence: C_V and NPMI (Röder, Both and Hinneburg, 2015). The values equal gensim's."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from clinical_topics.text.tokens import Tokens

_EPSILON = 1e-12


def compute_pairwise_npmi(top_terms: NDArray[np.intp], tokens: Tokens, window: int | None) -> NDArray:
    """Compute the NPMI of each pair of term indices in each row of `top_terms`, as (topics, terms, terms).

    Terms co-occur within `window` tokens, or within a document if `window` is None. A term that is absent
    from `tokens` has an NPMI of 0 with every term.
    """
    distinct_terms, indices = np.unique(top_terms, return_inverse=True)
    index_of_term = np.full(len(tokens.terms), -1, np.int32)
    index_of_term[distinct_terms] = np.arange(len(distinct_terms))
    ids = index_of_term[tokens.ids]
    offsets = tokens.offsets.astype(np.int64)
    pair_counts, window_count = _count_pairs(ids, offsets, len(distinct_terms), window or len(ids) + 1)
    joint = pair_counts[indices[:, :, None], indices[:, None, :]] / window_count
    marginal = np.diagonal(joint, axis1=1, axis2=2)
    expected = marginal[:, :, None] * marginal[:, None, :]
    with np.errstate(divide="ignore"):
        return np.where(expected > 0, np.log((joint + _EPSILON) / expected) / -np.log(joint + _EPSILON), 0)


def compute_npmi(pairwise_npmi: NDArray) -> NDArray[np.float64]:
    """Average `pairwise_npmi` over each topic's pairs of distinct terms."""
    return pairwise_npmi[:, *np.triu_indices(pairwise_npmi.shape[1], 1)].mean(axis=1)


def compute_c_v(pairwise_npmi: NDArray) -> NDArray[np.float64]:
    """Average, per topic, the cosine between each term's NPMI vector and the sum of those vectors."""
    topic_vectors = pairwise_npmi.sum(axis=1, keepdims=True)
    norms = np.linalg.norm(pairwise_npmi, axis=2) * np.linalg.norm(topic_vectors, axis=2)
    return ((pairwise_npmi * topic_vectors).sum(axis=2) / np.maximum(norms, _EPSILON)).mean(axis=1)


@njit(cache=True)
def _count_pairs(ids: NDArray, offsets: NDArray, term_count: int, window: int) -> tuple[NDArray, int]:
    """Count the windows that contain each pair of terms, and all windows. Tokens with id -1 are ignored.

    As in gensim, whose values the literature reports, a term leaves the window with its first occurrence,
    even if the window contains a later one. A document shorter than `window` is one window.
    """
    pair_counts = np.zeros((term_count, term_count), np.uint32)
    entry_steps = np.full(term_count, -1)  # The step at which each term entered the window, or -1.
    active_terms = np.empty(term_count, np.int32)
    active_count = window_count = 0
    for document in range(len(offsets) - 1):
        text = ids[offsets[document] : offsets[document + 1]]
        step_count = max(1, len(text) - window + 1)
        for step in range(step_count + 1):
            # One token leaves the window at each step, and all remaining terms leave after the last step.
            for term in text[step - 1 : step] if step < step_count else active_terms[:active_count].copy():
                if term >= 0 and entry_steps[term] >= 0:
                    term_index = 0
                    for index in range(active_count):
                        other = active_terms[index]
                        pair_counts[term, other] += step - max(entry_steps[term], entry_steps[other])
                        term_index = index if other == term else term_index
                    active_count -= 1
                    active_terms[term_index] = active_terms[active_count]
                    entry_steps[term] = -1
            if step < step_count:
                for term in text[step + window - 1 if step else 0 : step + window]:
                    if term >= 0 and entry_steps[term] < 0:
                        active_terms[active_count] = term
                        entry_steps[term] = step
                        active_count += 1
        window_count += step_count
    for first in range(term_count):
        for second in range(first):
            pair_counts[first, second] += pair_counts[second, first]
            pair_counts[second, first] = pair_counts[first, second]
    return pair_counts, window_count
