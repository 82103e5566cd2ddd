"""A low-rank correction to the logistic solver's diagonal preconditioner, for large sparse features.

Co-occurring words give the Hessian a few eigenvalues far above its diagonal, and the gap grows with the row
count. A randomized SVD of a row sample finds those directions, and each label's curvature along them.
"""

from collections.abc import Callable
from math import isqrt

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from clinical_topics.sparse_product import wrap_sparse

Floats = NDArray[np.float32]

MIN_NONZERO_COUNT = 2**22  # Below this, the SVD costs more than the iterations that it saves.
_MAX_RANK = 128
_SAMPLE_ROWS_PER_COMPONENT = 128
_RIDGE = 5  # Relative to a column's mean square. It prevents rare words from forming components.


class LowRankPreconditioner:
    """Approximates every `_stride`th row of `X` as `_scores @ _components`.

    A label's design matrix is `X` with its `row_scales` and `column_scales`, followed by the intercept.
    """

    def __init__(self, X: sparse.csr_array, row_scales: Floats, column_scales: Floats) -> None:
        rank = min(isqrt(X.nnz) // 64 + 1, _MAX_RANK)
        self._stride = max(X.shape[0] // (rank * _SAMPLE_ROWS_PER_COMPONENT), 1)
        self._row_scales = row_scales[:, :: self._stride]
        self._column_scales = np.pad(column_scales, [(0, 0), (0, 1)])
        sample = X[:: self._stride]
        typical_scales = np.sqrt(np.square(column_scales).mean(axis=0))
        mean_squares = sample.power(2).mean(axis=0) * typical_scales**2
        scales = np.sqrt(mean_squares + _RIDGE * mean_squares.mean() + 1e-12) / typical_scales
        sample.data = sample.data / scales[sample.indices]
        components = randomized_svd(sample, rank, n_iter=2, transpose=False, random_state=0)[2]
        self._scores = wrap_sparse(sample) @ components.T
        self._components = np.pad(components * scales, [(0, 0), (0, 1)]).astype(np.float64)

    def build_correction(self, curvatures: Floats, diagonals: Floats) -> Callable[[Floats], Floats]:
        """Return a function that applies the Woodbury identity to a gradient divided by `diagonals`."""
        rank = len(self._components)
        cores = np.empty((len(diagonals), rank, rank))
        relative_scales = self._column_scales / np.sqrt(diagonals, dtype=np.float64)
        for label, weights in enumerate(curvatures[:, :: self._stride]):
            scores = self._scores * self._row_scales[label, :, None]
            centered = scores - weights @ scores / (weights.sum() + 1e-30)
            rows = centered * np.sqrt(self._stride * weights, dtype=np.float64)[:, None]
            components = self._components * relative_scales[label]
            hessian = rows.T @ rows
            cores[label] = np.linalg.solve(np.eye(rank) + hessian @ (components @ components.T), hessian)

        def correct_gradient(scaled_gradient: Floats) -> Floats:
            coordinates = (scaled_gradient * self._column_scales) @ self._components.T
            correction = (cores @ coordinates[:, :, None])[:, :, 0] @ self._components
            return (scaled_gradient - correction * self._column_scales / diagonals).astype(np.float32)

        return correct_gradient
