"""Find near-duplicate documents without comparing every pair.

Each document gets a MinHash signature that favours its rare words. Sorting by signature makes near-duplicates
adjacent, and only adjacent documents have their word counts compared.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

MIN_OVERLAP = 0.9  # The Dice coefficient of two documents' token counts.
_SLOT_COUNT = 64
_SORT_COUNT = 24
_MIN_SIGNATURE_AGREEMENT = 0.4  # Two documents are compared only if more than this fraction of slots agree.
_BATCH_SIZE = 2000


def cluster_near_duplicates(counts: sparse.csr_array) -> NDArray[np.integer]:
    """Return a cluster index per row of `counts`: the connected components of the near-duplicate relation."""
    rng = np.random.default_rng(0)
    row_count = counts.shape[0]
    signatures = _compute_signatures(counts, rng)
    lengths = counts.sum(axis=1, dtype=np.float64)
    clusters = np.arange(row_count)
    compared_pairs = np.empty(0, np.int64)
    for _ in range(_SORT_COUNT):
        keys = np.ascontiguousarray(signatures[:, rng.permutation(_SLOT_COUNT)])
        order = np.argsort(keys.view(f"V{keys[0].nbytes}").ravel(), kind="stable")
        left, right = np.sort([order[:-1], order[1:]], axis=0)
        is_filled = (signatures[left] | signatures[right]) > 0
        agreement_counts = (is_filled & (signatures[left] == signatures[right])).sum(axis=1)
        is_similar = agreement_counts > _MIN_SIGNATURE_AGREEMENT * is_filled.sum(axis=1)
        candidates = (left * row_count + right)[is_similar & (clusters[left] != clusters[right])]
        pairs = np.setdiff1d(candidates, compared_pairs, assume_unique=True)
        compared_pairs = np.append(compared_pairs, pairs)
        left, right = np.divmod(pairs, row_count)
        is_match = 2 * _count_shared_tokens(counts, left, right) >= MIN_OVERLAP * (
            lengths[left] + lengths[right]
        )
        edges = clusters[left[is_match]], clusters[right[is_match]]
        graph = sparse.coo_array((np.ones(is_match.sum()), edges), (row_count, row_count))
        clusters = connected_components(graph, directed=False)[1][clusters]
    return clusters


def _compute_signatures(counts: sparse.csr_array, rng: np.random.Generator) -> NDArray[np.int32]:
    """Assign each term a random slot and rank, and return each document's highest rank per slot, or 0."""
    row_count, term_count = counts.shape
    document_counts = np.bincount(counts.indices, minlength=term_count)
    idf = np.log((row_count + 1) / np.maximum(document_counts, 1))
    ranks = (1 + np.argsort(np.argsort(idf / rng.exponential(size=term_count)))).astype(np.int32)
    ranks[document_counts < 2] = 0  # A term of one document can only prevent a match.
    slots = rng.integers(_SLOT_COUNT, size=term_count)
    signatures = np.zeros(row_count * _SLOT_COUNT, np.int32)
    for start, end in pairwise([*range(0, row_count, _BATCH_SIZE), row_count]):
        terms = counts.indices[counts.indptr[start] : counts.indptr[end]]
        offsets = np.repeat(np.arange(start, end) * _SLOT_COUNT, np.diff(counts.indptr[start : end + 1]))
        np.maximum.at(signatures, offsets + slots[terms], ranks[terms])
    return signatures.reshape(row_count, _SLOT_COUNT)


def _count_shared_tokens(counts: sparse.csr_array, left: NDArray, right: NDArray) -> NDArray[np.float64]:
    shared_counts = np.zeros(len(left))
    for start in range(0, len(left), _BATCH_SIZE):
        batch = slice(start, start + _BATCH_SIZE)
        shared_counts[batch] = counts[left[batch]].minimum(counts[right[batch]]).sum(axis=1, dtype=np.float64)
    return shared_counts
