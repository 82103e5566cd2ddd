"""Find the terms of a vocabulary in a `TermView`."""

from collections.abc import Sequence

import numpy as np
from numba import njit
from numpy.typing import NDArray

from clinical_topics.text.annotation import ASSERTION_MASK, ASSERTIONS
from clinical_topics.text.ranges import compute_offsets
from clinical_topics.text.terms.notation import Phrase, Threshold
from clinical_topics.text.terms.view import LINK_SHIFT, UNLINKED, TermView


def match_terms(
    view: TermView, terms: Sequence[Phrase | Threshold], sentences: NDArray[np.int64]
) -> tuple[NDArray[np.int32], NDArray[np.int64], NDArray[np.int64]]:
    """Return the indices of the `terms` in each of `sentences`, concatenated, and each sentence's offset.

    From left to right, each token counts towards the longest phrase that matches. Two phrases may share one
    word, as "viral hepatitis" and "hepatitis b" do. A sentence's phrases are followed by every threshold
    that its values satisfy. If `view` has `sources`, the last result has each match's first and last row of
    their `spans`. Otherwise it is empty.
    """
    trie = _build_trie(view, terms)
    thresholds = _index_thresholds(view, terms)
    capacity = len(view.ids) + int(np.diff(thresholds[0])[view.quantity_ids].sum())
    capacity *= int(np.bincount(view.rows).max(initial=1))  # A bootstrap sample repeats rows.
    tokens = view.ids, view.flags, view.token_offsets
    values = view.quantity_ids, view.values, view.value_offsets
    ranges = np.empty((capacity if view.sources else 0, 2), np.int64)
    matches, offsets = _match_sentences(tokens, values, trie, thresholds, sentences, capacity, ranges)
    return matches, offsets, ranges[: len(matches)]


def _build_trie(view: TermView, terms: Sequence[Phrase | Threshold]) -> tuple[NDArray, ...]:
    """Return each node's term index, and the edges as CSR arrays: offsets, sorted form ids and child nodes.

    Node `form_id * len(ASSERTIONS) + assertion` is the one that a phrase's first token leads to.
    """
    root_count = len(view.forms) * len(ASSERTIONS)
    children: dict[tuple[int, int], int] = {}
    term_indices = {}
    for index, term in enumerate(terms):
        if isinstance(term, Phrase) and term.forms and all(map(view.forms.__contains__, term.forms)):
            node = view.forms[term.forms[0]] * len(ASSERTIONS) + term.assertion
            for form in term.forms[1:]:
                node = children.setdefault((node, view.forms[form]), root_count + len(children))
            term_indices[node] = index
    node_terms = np.full(root_count + len(children), -1, np.int32)
    node_terms[list(term_indices)] = list(term_indices.values())
    edges = np.array(sorted((*key, child) for key, child in children.items()), np.int32).reshape(-1, 3)
    parents, form_ids, child_nodes = edges.T.copy()
    return node_terms, _compute_offsets(parents, len(node_terms)), form_ids, child_nodes


def _index_thresholds(view: TermView, terms: Sequence[Phrase | Threshold]) -> tuple[NDArray, ...]:
    """Return CSR arrays by quantity: offsets, and each threshold's edge, direction and term index."""
    rows = sorted(
        (view.quantities[term.quantity], term.edge, term.is_above, index)
        for index, term in enumerate(terms)
        if isinstance(term, Threshold) and term.quantity in view.quantities
    )
    quantity_ids, edges, is_above, indices = np.array(rows).reshape(-1, 4).T
    offsets = _compute_offsets(quantity_ids.astype(np.int32), len(view.quantities))
    return offsets, edges.astype(np.float32), is_above.astype(np.bool_), indices.astype(np.int32)


def _compute_offsets(sorted_keys: NDArray, key_count: int) -> NDArray[np.int64]:
    return compute_offsets(np.bincount(sorted_keys, minlength=key_count))


@njit(cache=True, inline="always")
def _search_range(values: NDArray, first: int, last: int, value: int) -> int:
    """Return the index of `value` in the sorted, non-empty `values[first:last]`, or another in that range."""
    size = last - first
    while size > 1:
        half = size >> 1
        first += half * (values[first + half] <= value)  # Without a branch, which would be mispredicted.
        size -= half
    return first


@njit(cache=True, nogil=True)
def _match_sentences(
    tokens: tuple,
    values: tuple,
    trie: tuple,
    thresholds: tuple,
    sentences: NDArray,
    capacity: int,
    ranges: NDArray,
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    ids, flags, token_offsets = tokens
    quantity_ids, numbers, value_offsets = values
    node_terms, edge_offsets, edge_forms, edge_children = trie
    threshold_offsets, edges, is_above, threshold_terms = thresholds
    matches = np.empty(capacity, np.int32)
    offsets = np.zeros(len(sentences) + 1, np.int64)
    count = 0
    for index, sentence in enumerate(sentences):
        start = token_offsets[sentence]
        stop = token_offsets[sentence + 1]
        overlaps_previous = False
        while start < stop:
            node = ids[start] * (ASSERTION_MASK + 1) + (flags[start] & ASSERTION_MASK)
            term = -1 if overlaps_previous else node_terms[node]
            end = start + 1
            for token in range(start + 1, stop):
                first = edge_offsets[node]
                last = edge_offsets[node + 1]
                if first == last or flags[token] >> LINK_SHIFT == UNLINKED:
                    break
                edge = _search_range(edge_forms, first, last, ids[token])
                if edge_forms[edge] != ids[token]:
                    break
                node = edge_children[edge]
                if node_terms[node] >= 0:
                    term = node_terms[node]
                    end = token + 1
            if term >= 0:
                matches[count] = term
                if len(ranges):
                    ranges[count] = start, end - 1
                count += 1
            overlaps_previous = end > start + 1
            start = end - overlaps_previous
        for value in range(value_offsets[sentence], value_offsets[sentence + 1]):
            quantity = quantity_ids[value]
            for threshold in range(threshold_offsets[quantity], threshold_offsets[quantity + 1]):
                if (numbers[value] > edges[threshold]) == is_above[threshold]:
                    matches[count] = threshold_terms[threshold]
                    if len(ranges):
                        ranges[count] = len(ids) + value
                    count += 1
        offsets[index + 1] = count
    return matches[:count], offsets
