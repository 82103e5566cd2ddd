"""Platt scaling (Platt, 1999) per label, with a hierarchical prior centered on the identity."""

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

Floats = NDArray[np.float64]

# Prior standard deviations of the log slope (first row) and of the shift (second row).
_SHARED_PRIOR_STD = np.array([[1.0], [0.5]])
_PER_LABEL_PRIOR_STD = np.array([[0.25], [0.25]])
_MAX_ABSOLUTE_TERM = 3


def fit_sigmoids(logits: NDArray, y: NDArray) -> tuple[Floats, Floats]:
    """Return each label's slope and intercept. Slopes are positive, so rankings and AUCs do not change.

    A label with few events is shrunk towards the other labels, and with no known `y` the result is the
    identity. Logits are centered on their variance-weighted mean, which decorrelates slope and shift.
    """
    is_known = ~np.isnan(y) & np.isfinite(logits)
    logits = np.where(is_known, logits, 0).astype(float)
    y = np.where(is_known, y, 0)
    variances = is_known * special.expit(logits) * special.expit(-logits)
    center = (variances * logits).sum(axis=0) / np.maximum(variances.sum(axis=0), 1e-300)
    centered = logits - center
    prior_stds = np.hstack([_PER_LABEL_PRIOR_STD.repeat(y.shape[1], axis=1), _SHARED_PRIOR_STD])

    def unpack_parameters(z_scores: Floats) -> tuple[Floats, Floats]:
        terms = z_scores.reshape(prior_stds.shape) * prior_stds
        log_slopes, shifts = terms[:, :-1] + terms[:, -1:]
        return np.exp(log_slopes), shifts

    def compute_loss(z_scores: Floats) -> tuple[float, Floats]:
        slopes, shifts = unpack_parameters(z_scores)
        scores = center + slopes * centered + shifts
        residuals = is_known * (special.expit(scores) - y)
        label_gradients = np.array([(residuals * centered).sum(axis=0) * slopes, residuals.sum(axis=0)])
        gradient = np.hstack([label_gradients, label_gradients.sum(axis=1, keepdims=True)]) * prior_stds
        log_loss = -(is_known * special.log_expit((2 * y - 1) * scores)).sum()
        return log_loss + z_scores @ z_scores / 2, gradient.ravel() + z_scores

    limits = (_MAX_ABSOLUTE_TERM / prior_stds).ravel()
    bounds = optimize.Bounds(-limits, limits)
    initial = np.zeros(prior_stds.size)
    solution = optimize.minimize(compute_loss, initial, jac=True, method="L-BFGS-B", bounds=bounds)
    slopes, shifts = unpack_parameters(solution.x)
    return slopes, center * (1 - slopes) + shifts
