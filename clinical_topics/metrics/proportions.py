"""Weighted counts of categories, and 95% intervals for the proportions that are computed from them."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from clinical_topics.metrics.score_intervals import NORMAL_QUANTILE, compute_wilson_interval
from clinical_topics.metrics.statistics import Estimate, Floats, Weights


def count_categories(codes: NDArray[np.int8], weights: Weights, category_count: int) -> Floats:
    """Count each category of each column of `codes` (rows, columns). Negative codes are ignored.

    The result has shape (categories, resamples, columns).
    """
    counts = np.zeros((codes.shape[1], category_count, weights.shape[1]), np.int32)
    _accumulate_weights(np.ascontiguousarray(codes), np.ascontiguousarray(weights), counts)
    return counts.transpose(1, 2, 0).astype(np.float64)


@njit(cache=True)
def _accumulate_weights(codes: NDArray, weights: NDArray, counts: NDArray) -> None:
    for row in range(codes.shape[0]):
        for column in range(codes.shape[1]):
            code = codes[row, column]
            if code >= 0:
                for resample in range(weights.shape[1]):
                    counts[column, code, resample] += weights[row, resample]


def compute_proportion_interval(estimate: Estimate, patient_counts: Floats) -> Floats:
    """Return Wilson's limits at Korn and Graubard's (1998) effective sample size, with shape (2, columns).

    That is the size of the binomial sample whose interval would be as wide as that of `estimate`. It is at
    most `patient_counts`, so resamples that happen to agree do not give a narrow interval.
    """
    value = estimate.value
    with np.errstate(divide="ignore", invalid="ignore"):
        sizes = value * (1 - value) * (NORMAL_QUANTILE / estimate.compute_half_width()) ** 2
        sizes = np.fmin(np.where(value * (1 - value) > 0, sizes, np.nan), patient_counts)
        return np.array(compute_wilson_interval(value, sizes))
