"""Logistic regressions in which each label has its own scale for every feature, solved together.

The scaled matrices are never built. Each product scales the weights instead, so all labels share one pass
over the features.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clinical_topics.heads.logistic import (
    DEFAULT_TOLERANCE,
    MultiLabelLogisticRegression,
    compute_linear_logits,
)
from clinical_topics.heads.logistic_solver import Floats, Solver, SolverState
from clinical_topics.sparse_product import wrap_sparse

_DEFAULT_CS = (0.1, 1, 3, 10, 30, 100, 1000)  # For scaled rows of about unit length.


def compute_inverse_norms(X: Any, squared_scales: NDArray) -> Floats:
    """Return 1 / length of each row under each column of `squared_scales`, or 0 for an empty row."""
    norms = np.sqrt(X**2 @ squared_scales)
    return np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)


class ScaledLogisticRegression(MultiLabelLogisticRegression):
    """A regression per label on `X * feature_scales[label]`. `coef_` applies to the unscaled `X`.

    A scale is the relative prior standard deviation of a coefficient. With `normalize`, each label's scaled
    rows are divided by their length.
    """

    def __init__(
        self,
        feature_scales: NDArray,
        Cs: Sequence[float] = _DEFAULT_CS,
        normalize: bool = False,
        tolerance: float = DEFAULT_TOLERANCE,
    ) -> None:
        super().__init__(Cs, tolerance)
        self.feature_scales = feature_scales
        self.normalize = normalize

    def _scale_matrix(self, X: Any, labels: NDArray[np.bool_] | slice) -> "_ScaledMatrix":
        scales = np.ascontiguousarray(self.feature_scales[labels], np.float32)
        row_scales = np.ones((len(scales), X.shape[0]), np.float32)
        if self.normalize:
            row_scales[:] = compute_inverse_norms(X, scales.T**2).T
        return _ScaledMatrix(X, scales, row_scales)

    def _build_solver(self, X: Any, y: Floats, X_validation: Any) -> tuple[Solver, Any]:
        solver = _ScaledSolver(self._scale_matrix(X, self.fitted_), y)
        return solver, self._scale_matrix(X_validation, self.fitted_)

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        matrix = self._scale_matrix(X, slice(None))
        return compute_linear_logits(matrix, self.coef_.T.astype(float), self.intercept_).astype(float)


@dataclass(frozen=True)
class _ScaledMatrix:
    """A matrix per label: `row_scales[label, :, None] * X * column_scales[label]`."""

    X: Any
    column_scales: Floats
    row_scales: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    def __matmul__(self, coefficients: NDArray) -> NDArray:
        """Multiply by `coefficients` (features x labels), which already include `column_scales`."""
        return wrap_sparse(self.X) @ coefficients * self.row_scales.T


@dataclass(frozen=True)
class _ScaledDesign:
    """`matrix` with a last column of ones, or its transpose. The left operand has a row per label."""

    matrix: _ScaledMatrix
    is_transposed: bool = False
    __array_ufunc__ = None  # Makes `ndarray @ self` call `__rmatmul__`.

    @property
    def T(self) -> "_ScaledDesign":
        return _ScaledDesign(self.matrix, not self.is_transposed)

    def __rmatmul__(self, rows: Floats) -> Floats:
        matrix = self.matrix
        if self.is_transposed:
            return (matrix @ (rows[:, :-1] * matrix.column_scales).T).T + rows[:, -1:]
        products = (rows * matrix.row_scales) @ wrap_sparse(matrix.X) * matrix.column_scales
        return np.hstack([products, rows.sum(axis=1, keepdims=True)])


class _ScaledSolver(Solver):
    def _set_design(self, X: _ScaledMatrix) -> None:
        self._column_scales = X.column_scales
        self._design = _ScaledDesign(X)
        self._squared_design = _ScaledDesign(_ScaledMatrix(X.X**2, X.column_scales**2, X.row_scales**2))
        self._set_low_rank(X.X, X.row_scales, X.column_scales)

    def compute_coefficients(self, state: SolverState) -> tuple[Floats, Floats]:
        coef, intercept = super().compute_coefficients(state)
        return coef * self._column_scales, intercept
