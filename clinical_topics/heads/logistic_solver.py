"""L2 logistic regressions for many labels at once, by preconditioned nonlinear conjugate gradients.

Each label minimizes `sum(log(1 + exp(-sign * logit))) + |coef|² / 2C`, as in scikit-learn. One iteration is
two float32 matrix products for all labels together. Every array has a row per label.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from clinical_topics.errors import TrainingError
from clinical_topics.heads.preconditioner import MIN_NONZERO_COUNT, Floats, LowRankPreconditioner
from clinical_topics.sparse_product import SparseOperator

_MAX_RESTARTS = 200
_ITERATIONS_PER_RESTART = 25
_MAX_LINE_SEARCH_STEPS = 30
_MAX_LOGIT = 40  # Avoids float32 overflow and slow subnormal numbers.
_MIN_RELATIVE_DECREASE = 1e-6  # Of the objective between restarts. float32 cannot resolve less.
_EPSILON = np.float32(1e-30)


@dataclass(frozen=True)
class SolverState:
    """Weights, with the intercept last, and their logits on the training rows. Also a search direction."""

    weights: Floats
    logits: Floats

    def add_step(self, step: Floats | float, direction: "SolverState") -> "SolverState":
        return SolverState(self.weights + step * direction.weights, self.logits + step * direction.logits)


def _dot_rows(left: Floats, right: Floats) -> Floats:
    """Return the dot product of each pair of rows, as a column."""
    return (left[:, None, :] @ right[:, :, None])[:, 0]


def _multiply_matrix(rows: Floats, matrix: Any) -> Floats:
    return np.ascontiguousarray(rows @ matrix)


class Solver:
    """The regressions of `y` (1, 0 or NaN, with both classes in every column) on `X`, for any C."""

    def __init__(self, X: Any, y: Floats) -> None:
        self._principal_axes: Floats | None = None
        self._low_rank: LowRankPreconditioner | None = None
        self._signs = np.ascontiguousarray(np.nan_to_num(2 * y.T - 1))  # 0 excludes an unknown label.
        self._set_design(X)
        weights = np.zeros((y.shape[1], X.shape[1] + 1), np.float32)
        weights[:, -1] = np.log((y == 1).sum(axis=0) / (y == 0).sum(axis=0))
        self.initial_state = SolverState(weights, weights[:, -1:].repeat(len(y), axis=1))

    def _set_design(self, X: Any) -> None:
        """Set the design matrix, whose last column is the intercept's, and its preconditioning."""
        ones = np.ones((X.shape[0], 1), np.float32)
        if sparse.issparse(X):
            design = sparse.hstack([X, sparse.csr_array(ones)], format="csr")
            self._design: Any = SparseOperator(design)
            self._squared_design: Any = SparseOperator(design.power(2))
            self._set_low_rank(X, *(np.ones((len(self._signs), size), np.float32) for size in X.shape))
        else:
            # Rotating onto the principal axes preserves the penalty and makes the Hessian nearly diagonal.
            self._mean = X.mean(axis=0)
            centered = X - self._mean
            self._principal_axes = np.linalg.eigh(centered.T @ centered)[1]
            self._design = np.hstack([centered @ self._principal_axes, ones])
            self._squared_design = self._design**2

    def _set_low_rank(self, X: Any, row_scales: Floats, column_scales: Floats) -> None:
        if sparse.issparse(X) and X.nnz >= MIN_NONZERO_COUNT and len(self._signs):
            self._low_rank = LowRankPreconditioner(X, row_scales, column_scales)

    def compute_coefficients(self, state: SolverState) -> tuple[Floats, Floats]:
        """Return the coefficients and intercepts for the original columns of `X`."""
        coef = state.weights[:, :-1]
        intercept = state.weights[:, -1]
        if self._principal_axes is None:
            return coef, intercept
        coef = coef @ self._principal_axes.T
        return coef, intercept - coef @ self._mean

    def solve(
        self, C: float, state: SolverState, tolerance: float, previous_state: SolverState | None = None
    ) -> SolverState:
        """Iterate from `state` until the remaining step, relative to the weights, is below `tolerance`.

        Along a path of C, extrapolating from `previous_state` saves a few iterations.

        Under separation and a large C, float32 rounding in the gradient can exceed `tolerance`. A label has
        therefore also converged once its objective stops decreasing.
        """
        penalty = np.full(state.weights.shape[1], 1 / C, np.float32)
        penalty[-1] = 0
        residuals, curvatures = self._compute_derivatives(state)
        if previous_state is not None:
            direction = state.add_step(-1, previous_state)
            state, residuals, curvatures = self._search_line(state, direction, penalty, residuals, curvatures)
        objective = np.full((len(state.weights), 1), np.inf)
        is_stalled = np.zeros_like(objective, bool)
        for _ in range(_MAX_RESTARTS):
            center, diagonal = self._build_preconditioner(curvatures, penalty)
            correct_gradient = self._low_rank and self._low_rank.build_correction(curvatures, diagonal)
            update = previous_scaled = np.zeros_like(state.weights)
            previous_norm = np.ones_like(update[:, :1])
            for _ in range(_ITERATIONS_PER_RESTART):
                gradient = _multiply_matrix(residuals, self._design) + penalty * state.weights
                centered = gradient - gradient[:, -1:] * center
                scaled = centered / diagonal
                weight_norm = _dot_rows((state.weights * diagonal)[:, :-1], state.weights[:, :-1])
                threshold = tolerance**2 * weight_norm + 1e-10 * diagonal[:, -1:]
                is_active = ~(_dot_rows(centered, scaled) <= threshold) & ~is_stalled
                if not is_active.any():
                    return state
                if correct_gradient:  # It changes the direction, but not the convergence test above.
                    scaled = correct_gradient(scaled)
                scaled[:, -1:] -= _dot_rows(center, scaled)
                norm = _dot_rows(gradient, scaled)
                polak_ribiere = np.maximum(norm - _dot_rows(gradient, previous_scaled), 0) / previous_norm
                update = (polak_ribiere * update - scaled) * is_active
                previous_scaled = scaled
                previous_norm = norm + _EPSILON
                direction = SolverState(update, _multiply_matrix(update, self._design.T))
                state, residuals, curvatures = self._search_line(
                    state, direction, penalty, residuals, curvatures
                )
            previous_objective = objective
            objective = self._compute_objective(state, penalty)
            is_stalled |= previous_objective - objective < _MIN_RELATIVE_DECREASE * objective
        raise TrainingError(
            f"Logistic regression did not converge at C = {C:g}. Standardize the features or use a smaller C."
        )

    def _compute_objective(self, state: SolverState, penalty: Floats) -> NDArray[np.float64]:
        """Return each label's penalized negative log likelihood as a float64 column."""
        losses = -special.log_expit(self._signs * state.logits) * abs(self._signs)
        penalties = penalty * state.weights**2 / 2
        return np.hstack([losses, penalties]).sum(axis=1, keepdims=True, dtype=np.float64)

    def _compute_derivatives(self, state: SolverState) -> tuple[Floats, Floats]:
        """Return the first and second derivatives of each row's loss with respect to its logit."""
        odds: Floats = self._signs * state.logits
        np.exp(odds.clip(-_MAX_LOGIT, _MAX_LOGIT, out=odds), out=odds)
        residuals: Floats = self._signs / (-1 - odds)
        odds *= residuals
        odds *= residuals
        return residuals, odds

    def _build_preconditioner(self, curvatures: Floats, penalty: Floats) -> tuple[Floats, Floats]:
        """Return the curvature-weighted mean row, and the Hessian's diagonal for rows centered on it."""
        total = curvatures.sum(axis=1, keepdims=True)
        center = _multiply_matrix(curvatures, self._design) / total
        center[:, -1] = 0
        diagonal = _multiply_matrix(curvatures, self._squared_design) - total * center**2
        return center, np.maximum(diagonal, 0) + penalty

    def _search_line(
        self,
        state: SolverState,
        direction: SolverState,
        penalty: Floats,
        residuals: Floats,
        curvatures: Floats,
    ) -> tuple[SolverState, Floats, Floats]:
        """Approach each label's minimum along `direction` by Newton's method, safeguarded by bisection."""
        penalty_gradient = penalty * direction.weights
        squared_logits = direction.logits**2
        penalty_curvature = _dot_rows(penalty_gradient, direction.weights) + _EPSILON
        slope = _dot_rows(residuals, direction.logits) + _dot_rows(penalty_gradient, state.weights)
        slope_tolerance = 0.2 * abs(slope)
        is_searching = slope != 0
        step = np.zeros_like(slope)
        upper = 2 * _MAX_LOGIT / np.sqrt(squared_logits.max(axis=1, keepdims=True) + _EPSILON)
        lower = -upper
        for _ in range(_MAX_LINE_SEARCH_STEPS):
            lower = np.where(slope < 0, step, lower)
            upper = np.where(slope > 0, step, upper)
            newton_step = step - slope / (_dot_rows(curvatures, squared_logits) + penalty_curvature)
            is_bracketed = (lower < newton_step) & (newton_step < upper)
            step = np.where(is_searching, np.where(is_bracketed, newton_step, (lower + upper) / 2), step)
            new_state = state.add_step(step, direction)
            residuals, curvatures = self._compute_derivatives(new_state)
            slope = _dot_rows(residuals, direction.logits) + _dot_rows(penalty_gradient, new_state.weights)
            is_searching &= abs(slope) > slope_tolerance
            if not is_searching.any():
                break
        return new_state, residuals, curvatures
