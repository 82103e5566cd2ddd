"""The calibration slope and intercept of predicted probabilities, for many resamples at once."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from clinical_topics.metrics.statistics import Floats, Weights, compute_weighted_sum

_MIN_PROBABILITY = 1e-15
_MAX_NEWTON_STEPS = 60
_TOLERANCE = 1e-7


def compute_calibration(
    y: NDArray[np.floating], probabilities: Floats, weights: Weights, strata: NDArray[np.intp] | None = None
) -> Floats:
    """Regress `y` on the predicted log odds, and return the slope and the intercept at a slope of 1.

    Each regression is fitted once. A resample (a column of `weights`) adds its rows' influence, which is the
    first Newton step of a refit. The result has shape (2, resamples, labels), with NaN where undefined.
    The slope's regression has an intercept for each of `strata`, which are ascending codes of the rows.
    """
    strata = np.zeros(len(y), np.intp) if strata is None else strata
    logits = special.logit(probabilities.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY))
    estimates = np.full((2, y.shape[1]), np.nan)
    influences = np.zeros((2, *y.T.shape))
    for label in range(y.shape[1]):
        is_known = ~np.isnan(y[:, label])
        outcomes, x = (values[is_known, label].astype(np.float64) for values in (y, logits))
        positives, negatives = (x[outcomes == value] for value in (1, 0))
        if len(positives) and len(negatives) and not np.isnan(x).any():
            # Under complete separation, the slope has no maximum likelihood estimate.
            if positives.min() < negatives.max() and negatives.min() < positives.max():
                estimates[0, label], influences[0, label, is_known] = _fit_slope(
                    outcomes, x - x.mean(), strata[is_known]
                )
            estimates[1, label], influences[1, label, is_known] = _fit_intercept(outcomes, np.exp(x))
    return estimates[:, None] + [compute_weighted_sum(influence.T, weights) for influence in influences]


def _fit_slope(y: Floats, x: Floats, strata: NDArray[np.intp]) -> tuple[float, Floats]:
    """Return the slope and each row's influence. The fit is by Newton's method with step halving.

    Each of the sorted `strata` has its own intercept. One with a single class does not affect the slope.
    """
    starts = np.flatnonzero(np.diff(strata, prepend=-1))
    sizes = np.diff(starts, append=len(y))
    intercepts = special.logit(np.add.reduceat(y, starts) / sizes)
    slope = 0.0
    with np.errstate(all="ignore"):
        for _ in range(_MAX_NEWTON_STEPS):
            logits = intercepts.repeat(sizes) + slope * x
            p = 1 / (1 + np.exp(-logits))
            variances = p - p * p
            residuals = y - p
            variance_sums = np.maximum(np.add.reduceat(variances, starts), _MIN_PROBABILITY)
            x_means = np.add.reduceat(variances * x, starts) / variance_sums
            x_centred = x - x_means.repeat(sizes)
            information = (variances * x_centred) @ x_centred
            slope_step = residuals @ x_centred / information
            intercept_steps = np.add.reduceat(residuals, starts) / variance_sums
            if abs(slope_step) + abs(intercept_steps).max() < _TOLERANCE:
                return slope, residuals * x_centred / information
            step_size = _select_step_size(y, logits, intercept_steps.repeat(sizes) + slope_step * x_centred)
            intercepts = intercepts + step_size * (intercept_steps - slope_step * x_means)
            slope += step_size * slope_step
    return np.nan, np.zeros_like(x)


def _select_step_size(y: Floats, logits: Floats, logit_steps: Floats) -> float:
    """Halve a Newton step until it lowers the log loss. A full step diverges for an accurate, rare label.

    A step that changes no logit by more than 1 always lowers the loss, which is then not evaluated.
    """

    def compute_loss(step_size: float) -> float:
        return np.logaddexp(0, (1 - 2 * y) * (logits + step_size * logit_steps)).sum()

    max_logit_step = abs(logit_steps).max()
    step_size = 1.0
    while 1 < step_size * max_logit_step < np.inf and compute_loss(step_size) >= compute_loss(0):
        step_size /= 2
    return step_size


def _fit_intercept(y: Floats, odds: Floats) -> tuple[float, Floats]:
    """Return the intercept and each row's influence. A Newton step clipped to 1 always improves the fit."""
    intercept = 0.0
    for _ in range(_MAX_NEWTON_STEPS):
        p = odds / (odds + np.exp(-intercept))
        information = p @ (1 - p)
        step = (y.sum() - p.sum()) / information
        if abs(step) < _TOLERANCE:
            return intercept, (y - p) / information
        intercept += min(max(step, -1), 1)
    return np.nan, np.zeros_like(odds)
