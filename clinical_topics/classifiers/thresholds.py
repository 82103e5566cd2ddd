"""The thresholds that a predictor saves, for chart review and for external validation."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from clinical_topics.metrics.thresholds import DEFAULT_TARGETS, select_thresholds
from clinical_topics.privacy import MIN_PATIENTS

_LOG_ODDS_DECIMALS = 2


def compute_default_thresholds(y: NDArray[np.float32]) -> NDArray[np.float64]:
    """Return the prevalence of each column of `y` (1, 0, or NaN for unknown), coarsened for a saved model.

    For calibrated probabilities, this threshold maximizes sensitivity plus specificity, whereas 0.5 would
    call a rare label negative almost everywhere. The minority class counts as at least `MIN_PATIENTS` rows,
    and its proportion has two significant digits.
    """
    positive_counts = (y == 1).sum(axis=0)
    negative_counts = (y == 0).sum(axis=0)
    minority_counts = np.minimum(positive_counts, negative_counts).clip(min=MIN_PATIENTS)
    row_counts = np.maximum(positive_counts + negative_counts, 2 * MIN_PATIENTS)
    proportions = np.array([float(f"{value:.2g}") for value in minority_counts / row_counts])
    return np.where(positive_counts <= negative_counts, proportions, 1 - proportions).round(12)


def compute_operating_thresholds(y: NDArray[np.float32], probabilities: NDArray) -> NDArray[np.float64]:
    """Return the thresholds for the default targets, from the validation set's `y` and `probabilities`.

    A threshold must not confirm a validation note by equalling its probability. So its log odds are rounded,
    and it is NaN for a class of fewer than `MIN_PATIENTS` rows, whose quantile is its extreme value.
    """
    log_odds = special.logit(select_thresholds(y, probabilities, DEFAULT_TARGETS).clip(max=1))
    row_counts = np.array([(y == 1).sum(axis=0), (y == 0).sum(axis=0)])
    return np.where(row_counts >= MIN_PATIENTS, special.expit(log_odds.round(_LOG_ODDS_DECIMALS)), np.nan)
