"""The variation between independent estimates, such as one per site."""

import numpy as np
from scipy import stats

from clinical_topics.metrics.statistics import ALPHA, Floats


def estimate_heterogeneity(values: Floats, variances: Floats) -> tuple[float, float]:
    """Return DerSimonian and Laird's (1986) τ² and Higgins and Thompson's (2002) I², both at least 0."""
    weights = 1 / variances
    q_statistic = float(weights @ (values - np.average(values, weights=weights)) ** 2)
    excess = q_statistic - (len(values) - 1)
    if excess <= 0:
        return 0.0, 0.0
    return excess / float(weights.sum() - weights @ weights / weights.sum()), excess / q_statistic


def compute_prediction_interval(values: Floats) -> Floats:
    """Return Student's 95% limits for one more estimate like `values`, or NaN for fewer than three.

    They include its sampling error. Limits from τ² alone are too narrow when τ² is estimated as zero.
    """
    if len(values) < 3:
        return np.full(2, np.nan)
    scale = values.std(ddof=1) * np.sqrt(1 + 1 / len(values))
    return values.mean() + scale * stats.t.ppf([ALPHA / 2, 1 - ALPHA / 2], len(values) - 1)
