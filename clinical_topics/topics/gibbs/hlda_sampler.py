"""Collapsed Gibbs sampling of hierarchical LDA (Blei, Griffiths and Jordan, 2010).

Each level has a fixed number of slots, and a node is a slot on some document's path. Documents are sampled
sequentially on one thread, because each may create a branch that the next one selects.
"""

from math import lgamma
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import sparse

_MAX_PRODUCT_FACTORS = 32  # A product of this many numbers from 1e-9 to 1e9 fits in a float64.


class SamplerState(NamedTuple):
    """The state of the Markov chain. Slots are numbered level by level, and the root is slot 0."""

    offsets: NDArray  # The index of each document's first token.
    words: NDArray  # Per token. A document's repeats of a word are adjacent.
    levels: NDArray  # Per token (z).
    paths: NDArray  # Each document's slot at each level (c).
    level_starts: NDArray  # Each level's first slot, followed by the slot count.
    parents: NDArray  # Per slot.
    visits: NDArray  # Document count per slot.
    totals: NDArray  # Token count per slot.
    word_slots: NDArray  # Token counts, words x slots.
    document_levels: NDArray  # Token counts, documents x levels.


def initialize_sampler(counts: sparse.csr_array, nodes: NDArray, level_sizes: list[int]) -> SamplerState:
    """Assign every token to the root. `nodes` has each document's node index within each level."""
    level_starts = np.cumsum([0, *level_sizes])
    repeats = counts.data.astype(np.int64)
    offsets = np.append(0, np.cumsum(repeats))[counts.indptr]
    words = np.repeat(counts.indices.astype(np.uint32), repeats)
    levels = np.zeros(len(words), np.uint8)
    paths = np.ascontiguousarray(nodes + level_starts[:-1])
    parents = np.full(level_starts[-1], -1)
    parents[paths[:, 1:]] = paths[:, :-1]
    word_slots = np.zeros((counts.shape[1], len(parents)), np.float32)
    word_slots[:, 0] = counts.sum(axis=0)
    document_levels = np.zeros(paths.shape)
    document_levels[:, 0] = np.diff(offsets)
    visits = np.bincount(paths.ravel(), minlength=len(parents))
    totals = word_slots.sum(axis=0, dtype=np.float64)
    return SamplerState(
        offsets, words, levels, paths, level_starts, parents, visits, totals, word_slots, document_levels
    )


@njit(cache=True, nogil=True)
def sample_paths(state: SamplerState, eta: float, gamma: float, rng: np.random.Generator) -> None:
    """Draw each document's path, given its tokens' levels. If `gamma` is 0, no branch is created."""
    offsets, words, levels, paths, level_starts, parents, visits, totals, word_slots, document_levels = state
    log_likelihoods = np.zeros(len(visits))
    old_path = np.empty(paths.shape[1], np.int64)
    for document in range(len(paths)):
        span = slice(offsets[document], offsets[document + 1])
        path = paths[document]
        visits[0] -= 1
        for level in range(1, len(path)):
            old_path[level] = path[level]
            visits[path[level]] -= 1
            totals[path[level]] -= document_levels[document, level]
            start = level_starts[level]
            level_words = _select_level_words(words[span], levels[span], level)
            output = log_likelihoods[start : level_starts[level + 1]]
            _compute_log_likelihoods(level_words, word_slots, totals, eta, start, path[level], output)
        _draw_path(path, log_likelihoods, level_starts, parents, visits, gamma, rng.random())
        visits[0] += 1
        for level in range(1, len(path)):
            visits[path[level]] += 1
            totals[path[level]] += document_levels[document, level]
            if path[level] != old_path[level]:
                for word in _select_level_words(words[span], levels[span], level):
                    word_slots[word, old_path[level]] -= 1
                    word_slots[word, path[level]] += 1


@njit
def _select_level_words(words: NDArray, levels: NDArray, level: int) -> NDArray:
    """Compute `words[levels == level]` without an unpredictable branch."""
    selected = np.empty(len(words), np.uint32)
    length = 0
    for token in range(len(words)):
        selected[length] = words[token]
        length += levels[token] == level
    return selected[:length]


@njit(error_model="numpy")
def _compute_log_likelihoods(
    words: NDArray, word_slots: NDArray, totals: NDArray, eta: float, start: int, current: int, out: NDArray
) -> None:
    """Fill `out` with the Dirichlet-multinomial log likelihood of `words` in each slot from `start`.

    Most documents keep their path, so `word_slots` still counts `words` in the slot `current`.
    """
    slot_count = len(out)
    products = np.ones(slot_count + 1)  # The last element is for `current`, with `words` subtracted.
    exponents = np.zeros(slot_count + 1, np.int64)
    bits = products.view(np.int64)
    repeat_count = 0
    for token in range(len(words)):
        word = words[token]
        repeat_count = (repeat_count + 1) * (token > 0) * (word == words[token - 1])
        for slot in range(slot_count):
            products[slot] *= word_slots[word, np.uint64(start + slot)] + (repeat_count + eta)
        products[slot_count] *= word_slots[word, current] - (repeat_count + 1) + eta
        # Extracting the float64 exponents prevents overflow, and is much faster than summing logarithms.
        if token % _MAX_PRODUCT_FACTORS == _MAX_PRODUCT_FACTORS - 1:
            for slot in range(slot_count + 1):
                exponent = (bits[slot] >> 52) - 1023
                exponents[slot] += exponent
                bits[slot] -= exponent << 52
    products[current - start] = products[slot_count]
    exponents[current - start] = exponents[slot_count]
    for slot in range(slot_count):
        total = totals[start + slot] + eta * len(word_slots)
        out[slot] = np.log(products[slot]) + exponents[slot] * np.log(2.0)
        out[slot] += lgamma(total) - lgamma(total + len(words))


@njit(error_model="numpy")
def _draw_path(
    path: NDArray,
    log_likelihoods: NDArray,
    level_starts: NDArray,
    parents: NDArray,
    visits: NDArray,
    gamma: float,
    draw: float,
) -> None:
    """Draw a leaf, or an inner node to branch from, by the nested Chinese restaurant process's posterior."""
    depth = len(path)
    free_slots = np.zeros(depth, np.int64)
    scores = np.zeros(len(log_likelihoods))
    for level in range(1, depth):
        for slot in range(level_starts[level], level_starts[level + 1]):
            if visits[slot]:
                log_prior = np.log(visits[slot] / (visits[parents[slot]] + gamma))
                scores[slot] = scores[parents[slot]] + log_prior + log_likelihoods[slot]
            else:
                scores[slot] = -np.inf
                free_slots[level] = slot
    branch_score = 0.0
    for level in range(depth - 1, 0, -1):
        branch_score += log_likelihoods[free_slots[level]] if free_slots[level] and gamma else -np.inf
        for slot in range(level_starts[level - 1], level_starts[level]):
            scores[slot] += branch_score + (np.log(gamma / (visits[slot] + gamma)) if gamma else 0.0)
    max_score = -np.inf
    for slot in range(len(scores)):
        max_score = max(max_score, scores[slot])
    if max_score == -np.inf:  # This is the only document, and no branch may be created.
        return
    total = 0.0
    for slot in range(len(scores)):
        total += np.exp(scores[slot] - max_score)
        scores[slot] = total
    node = 0
    while scores[node] <= draw * total:
        node += 1
    for level in range(1, depth):
        if node < level_starts[level]:
            parents[free_slots[level]] = node
            node = free_slots[level]
    for level in range(depth - 1, -1, -1):
        path[level] = node
        node = parents[node]


@njit(cache=True, nogil=True, error_model="numpy")
def sample_levels(state: SamplerState, alpha: float, eta: float, rng: np.random.Generator) -> None:
    """Draw each token's level in proportion to (n_dl + alpha) (n_wk + eta) / (n_k + V eta)."""
    offsets, words, levels, paths, _, _, _, totals, word_slots, document_levels = state
    depth = paths.shape[1]
    eta_sum = eta * len(word_slots)
    cumulative_weights = np.empty(depth)
    for document in range(len(paths)):
        path = paths[document]
        level_counts = document_levels[document]
        for token in range(np.uint64(offsets[document]), np.uint64(offsets[document + 1])):
            draw = rng.random()
            word = words[token]
            old_level = levels[token]
            total = 0.0
            for level in range(depth):
                node = np.uint32(path[level])
                is_old = np.float64(level == old_level)  # Subtracts this token from the counts.
                weight = (level_counts[level] + (alpha - is_old)) * (word_slots[word, node] + (eta - is_old))
                total += weight / (totals[node] + (eta_sum - is_old))
                cumulative_weights[level] = total
            new_level = 0
            for level in range(depth - 1):
                new_level += cumulative_weights[level] <= draw * total
            levels[token] = new_level
            for level in range(depth):
                node = np.uint32(path[level])
                change = (level == new_level) - (level == old_level)
                level_counts[level] += change
                totals[node] += change
                word_slots[word, node] += np.float32(change)
