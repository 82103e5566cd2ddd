"""One-vs-rest logistic regression, with one value of C chosen on the validation set."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse, special
from sklearn.base import BaseEstimator
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import check_array, check_is_fitted

from clinical_topics.errors import InputError
from clinical_topics.estimators.targets import compute_prior_log_odds, has_both_classes
from clinical_topics.heads.logistic_solver import Floats, Solver, SolverState
from clinical_topics.metrics.auc import compute_auc
from clinical_topics.threads import limit_blas_threads

_LOGIT_VARIANCES = 10.0 ** np.array([-2, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4])
_SCREENING_TOLERANCE = 1e-1
_SEARCH_TOLERANCE = 1e-2
DEFAULT_TOLERANCE = 1e-3
_SCREENING_AUC_MARGIN = 0.003  # A screened C is rejected if its macro AUC is this far below the best.
_MAX_CONSECUTIVE_DECREASES = 3
_MIN_EARLY_STOPPING_ROWS = 4000


def compute_default_cs(X: Any) -> NDArray[np.float64]:
    """Return a grid of C that adapts to the scale and number of the features.

    C is the prior variance of a coefficient, so C times the features' total variance is that of a logit.
    The grid spans logit standard deviations from 0.1 to 100.
    """
    variances = mean_variance_axis(X, axis=0)[1] if sparse.issparse(X) else X.var(axis=0)
    return _LOGIT_VARIANCES / (float(variances.sum()) if variances.sum() > 1e-12 else 1)


def compute_linear_logits(X: Any, weights: NDArray[np.float64], intercepts: NDArray) -> NDArray[np.float32]:
    """Round to float32, because the last float64 bits depend on the row index and equal rows must tie."""
    return (X @ weights + intercepts).astype(np.float32)


def compute_validation_score(y: NDArray, logits: NDArray) -> tuple[float, float]:
    """Return the sum of the defined AUCs, and the log likelihood as a tie-breaker."""
    margins = ((2 * y - 1) * logits)[~np.isnan(y)]
    return round(float(np.nansum(compute_auc(y, logits))), 10), float(special.log_expit(margins).sum())


class MultiLabelLogisticRegression(BaseEstimator):
    """An L2 logistic regression per label, with scikit-learn's objective and one C for all labels.

    `Cs` are the candidate inverse regularization strengths. X is dense and standardized, or sparse. y is a
    label matrix. A label with one training class is False in `fitted_`, and gets its smoothed prevalence.
    `tolerance` bounds the solver's remaining step, relative to the coefficients.
    """

    def __init__(self, Cs: Sequence[float] | None = None, tolerance: float = DEFAULT_TOLERANCE) -> None:
        self.Cs = Cs
        self.tolerance = tolerance

    def fit(self, X: Any, y: ArrayLike, *, validation: tuple[Any, ArrayLike]) -> Self:
        """Fit on `X` and `y`, with the C that maximizes `compute_validation_score` on `validation`."""
        X, y = _validate_inputs(X, y)
        X_validation, y_validation = _validate_inputs(*validation)
        if (X.shape[1], y.shape[1]) != (X_validation.shape[1], y_validation.shape[1]):
            raise InputError("The validation set must have the training set's features and labels.")
        Cs = np.unique(compute_default_cs(X) if self.Cs is None else self.Cs).tolist()
        if not Cs or not all(0 < C < np.inf for C in Cs):
            raise InputError(f"Cs must be one or more positive values, not {self.Cs}.")

        self.fitted_ = has_both_classes(y)
        self.coef_ = np.zeros((y.shape[1], X.shape[1]), np.float32)
        self.intercept_ = compute_prior_log_odds(y).astype(np.float32)

        with limit_blas_threads():  # `train`, which may use every core, must match a study's fit.
            solver, X_validation = self._build_solver(X, y[:, self.fitted_], X_validation)
            self.C_, state = _search_cs(solver, Cs, X_validation, y_validation[:, self.fitted_])
            state = solver.solve(self.C_, state, self.tolerance)
            self.coef_[self.fitted_], self.intercept_[self.fitted_] = solver.compute_coefficients(state)
        return self

    def _build_solver(self, X: Any, y: Floats, X_validation: Any) -> tuple[Solver, Any]:
        """Return the solver, and the matrix whose product with its coefficients gives validation logits."""
        return Solver(X, y), X_validation

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return the logits, with a column per label."""
        check_is_fitted(self)
        X = check_array(X, accept_sparse="csr", dtype=np.float32, ensure_min_samples=0)
        return compute_linear_logits(X, self.coef_.T.astype(np.float64), self.intercept_).astype(np.float64)


def _validate_inputs(X: Any, y: ArrayLike) -> tuple[Any, Floats]:
    X = check_array(X, accept_sparse="csr", dtype=np.float32)
    y = np.asarray(y, np.float32)
    if y.ndim != 2 or len(y) != X.shape[0] or not ((y == 0) | (y == 1) | np.isnan(y)).all():
        raise InputError(f"y must have X's {X.shape[0]} rows and a column per label, holding 1, 0 or NaN.")
    return sparse.csr_array(X) if sparse.issparse(X) else X, y


def _search_cs(solver: Solver, Cs: Sequence[float], X: Any, y: Floats) -> tuple[float, SolverState]:
    """Return the C that scores best on `X` and `y`, with its solution. Warm-start along ascending `Cs`."""

    def score_state(state: SolverState) -> tuple[float, float]:
        coef, intercept = solver.compute_coefficients(state)
        return compute_validation_score(y, X @ coef.T + intercept)

    state = best_state = solver.initial_state
    previous_state = None
    best_c = Cs[0]
    best_score = (-np.inf, -np.inf)
    aucs = []
    for C in Cs:
        # Convergence is slowest beyond the best C, so those values are first screened at a loose tolerance.
        is_screened = state is not best_state
        tolerance = _SCREENING_TOLERANCE if is_screened else _SEARCH_TOLERANCE
        next_state = solver.solve(C, state, tolerance, previous_state)
        previous_state = state
        state = next_state
        score = score_state(state)
        if is_screened and score[0] >= best_score[0] - _SCREENING_AUC_MARGIN * y.shape[1]:
            state = solver.solve(C, state, _SEARCH_TOLERANCE)
            score = score_state(state)
        if score > best_score:
            best_c = float(C)
            best_state = state
            best_score = score
        aucs.append(score[0])
        decrease_count = (np.diff(aucs)[-_MAX_CONSECUTIVE_DECREASES:] < 0).sum()
        if len(y) >= _MIN_EARLY_STOPPING_ROWS and decrease_count == _MAX_CONSECUTIVE_DECREASES:
            break
    return best_c, best_state
