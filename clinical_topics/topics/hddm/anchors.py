"""Find topics by a non-negative factorisation of weighted documents, each started from one anchor term.

Anchors are selected greedily: the next is the term that the earlier ones explain least, as in Arora et al.
(2013). The factorisation then adds to each anchor the terms that occur with it.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import qr
from sklearn.utils.extmath import randomized_svd

from clinical_topics.sparse_product import SparseOperator
from clinical_topics.topics.hddm.projection import (
    compute_gram_matrix,
    minimize_nonnegative,
    normalize_columns,
)

_ITERATION_COUNT = 8
_SWEEPS_PER_ITERATION = 2
_EXTRA_DIMENSIONS = 16
_TOPIC_PENALTY = 1e-3
_DOCUMENT_PENALTY = 1e-3


def factorize_documents(
    documents: sparse.csr_array, topic_count: int, rng: np.random.Generator
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Approximate `documents` by `coefficients @ topics.T`, and return both. Topics are unit columns."""
    topics = np.zeros((documents.shape[1], topic_count), np.float32)
    topics[select_anchors(documents, topic_count, rng), np.arange(topic_count)] = 1
    coefficients = np.zeros((documents.shape[0], topic_count), np.float32)
    operator = SparseOperator(documents)
    for _ in range(_ITERATION_COUNT):
        _update_factor(operator, topics, coefficients, _DOCUMENT_PENALTY)
        topics *= np.linalg.norm(coefficients, axis=0)
        _update_factor(operator.T, normalize_columns(coefficients), topics, _TOPIC_PENALTY)
        topics = normalize_columns(topics)
    _update_factor(operator, topics, coefficients, _DOCUMENT_PENALTY)
    return coefficients, topics


def _update_factor(matrix: SparseOperator, fixed: NDArray, factor: NDArray, penalty: float) -> None:
    """Improve `factor` in place, so that `factor @ fixed.T` approximates `matrix` with a ridge `penalty`."""
    minimize_nonnegative(compute_gram_matrix(fixed, penalty), matrix @ fixed, factor, _SWEEPS_PER_ITERATION)


def select_anchors(documents: sparse.csr_array, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Select `count` columns by pivoted QR of the leading singular vectors. They repeat if too few exist."""
    rank = min(count + _EXTRA_DIMENSIONS, *documents.shape)
    _, values, vectors = randomized_svd(documents, rank, n_iter=2, random_state=int(rng.integers(2**32)))
    _, pivots = qr(values[:, None] * vectors, mode="r", pivoting=True)
    return np.resize(pivots[:rank], count)
