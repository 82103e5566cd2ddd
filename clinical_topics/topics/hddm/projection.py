"""Term weights, and the non-negative projection of weighted documents on topics.

A likelihood counts tokens, so a template of 50 terms outweighs a stage that is stated once. Here counts are
sublinear, and a term is weighted by its rarity and by how little it is correlated with other terms.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import sparse

from clinical_topics.estimators.tfidf import compute_idf, compute_tfidf
from clinical_topics.sparse_product import SparseOperator
from clinical_topics.threads import limit_blas_threads

_PROBE_COUNT = 128  # The relative standard error of a redundancy is sqrt(2 / _PROBE_COUNT).
_RIDGE_PENALTY = 0.5  # Relative to a topic's squared length. Similar topics share a document's weight.
_PROJECTION_SWEEPS = 20
_PROJECTION_WEIGHT = 0.75  # The token shares have the rest. They predict better on a corpus of many subjects.


@dataclass(frozen=True)
class TermWeighting:
    """Each term's weight, and its mean count in the training documents that contain it."""

    weights: NDArray[np.float32]
    mean_counts: NDArray[np.float32]

    @classmethod
    def from_counts(cls, counts: sparse.csr_array, term_scales: NDArray, rng: np.random.Generator) -> Self:
        """Learn from the training `counts`, with each term's weight multiplied by its `term_scales`."""
        presence = counts.sign()
        weights = term_scales * compute_idf(counts) / np.sqrt(estimate_redundancy(presence, rng))
        mean_counts = np.maximum(counts.sum(axis=0), 1) / np.maximum(presence.sum(axis=0), 1)
        return cls(weights.astype(np.float32), mean_counts.astype(np.float32))

    def weight_documents(self, counts: sparse.csr_array) -> sparse.csr_array:
        """Multiply sublinear counts by the terms' weights, and scale each row to unit length."""
        return compute_tfidf(counts, self.weights)

    def weight_topics(self, components: NDArray) -> NDArray[np.float32]:
        """Convert word distributions to unit vectors in the documents' space, as terms x topics."""
        return normalize_columns((components * (self.weights / self.mean_counts)).T)


def estimate_redundancy(presence: sparse.csr_array, rng: np.random.Generator) -> NDArray[np.float32]:
    """Estimate the sum of each term's squared correlations with all terms, which is at least 1.

    It is n for each of n terms that always occur together. The correlation matrix is never formed: the mean
    square of its product with Gaussian probes has that expectation.
    """
    frequencies = presence.sum(axis=0)[:, None]
    deviations = np.sqrt(frequencies * (1 - frequencies / presence.shape[0]), dtype=np.float32)
    scales = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 0)
    operator = SparseOperator(presence)
    responses = operator @ (scales * rng.standard_normal((len(scales), _PROBE_COUNT), np.float32))
    responses -= responses.mean(axis=0)
    return np.maximum(np.square(scales * (operator.T @ responses)).mean(axis=1), 1)


def normalize_columns(matrix: NDArray) -> NDArray[np.float32]:
    return np.ascontiguousarray(matrix / np.maximum(np.linalg.norm(matrix, axis=0), 1e-30), np.float32)


class TopicProjection:
    """Ridge regression of a weighted document on the topics `components`, with non-negative coefficients."""

    def __init__(self, weighting: TermWeighting, components: NDArray) -> None:
        self.weighting = weighting
        self._topics = weighting.weight_topics(components)
        with limit_blas_threads():
            self._gram = compute_gram_matrix(self._topics, _RIDGE_PENALTY)

    def blend_proportions(self, documents: sparse.csr_array, token_shares: NDArray) -> NDArray[np.float32]:
        """Average the normalised coefficients of `documents` with `token_shares`. Rows sum to 1.

        A document without terms has no coefficients, and keeps its `token_shares`.
        """
        products = documents @ self._topics
        coefficients = np.zeros_like(products)
        minimize_nonnegative(self._gram, products, coefficients, _PROJECTION_SWEEPS)
        totals = coefficients.sum(axis=1, keepdims=True)
        proportions = np.divide(coefficients, totals, out=token_shares.copy(), where=totals > 0)
        return _PROJECTION_WEIGHT * proportions + (1 - _PROJECTION_WEIGHT) * token_shares


def compute_gram_matrix(columns: NDArray[np.float32], penalty: float) -> NDArray[np.float32]:
    """Return the inner products of `columns`, with the ridge `penalty` added to the diagonal."""
    return columns.T @ columns + penalty * np.eye(columns.shape[1], dtype=np.float32)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def minimize_nonnegative(gram: NDArray, products: NDArray, solutions: NDArray, sweep_count: int) -> None:
    """Reduce x' `gram` x / 2 - p' x over x >= 0 by coordinate descent, for each row p of `products`.

    The rows x of `solutions` are the starting points, and are updated in place.
    """
    size = len(gram)
    for row in range(len(solutions)):
        solution = solutions[row]
        residual = products[row].copy()
        for k in range(size):
            if solution[k] > 0:
                for other in range(size):
                    residual[other] -= solution[k] * gram[k, other]
        for _ in range(sweep_count):
            for k in range(size):
                step = max(residual[k] / gram[k, k], -solution[k])
                if step != 0:
                    solution[k] += step
                    for other in range(size):
                        residual[other] -= step * gram[k, other]
