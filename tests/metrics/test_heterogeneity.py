import numpy as np
import pytest
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.meta_analysis import combine_effects

from clinical_topics.metrics.heterogeneity import compute_prediction_interval, estimate_heterogeneity

VALUES = np.array([0.71, 0.83, 0.65, 0.9, 0.78])
VARIANCES = np.array([0.02, 0.03, 0.05, 0.015, 0.04]) ** 2


def test_estimate_heterogeneity_unequal_sites_matches_statsmodels():
    expected = combine_effects(VALUES, VARIANCES, method_re="dl")
    assert estimate_heterogeneity(VALUES, VARIANCES) == pytest.approx((expected.tau2, expected.i2))


def test_estimate_heterogeneity_variation_below_chance_is_zero():
    assert estimate_heterogeneity(VALUES, 100 * VARIANCES) == (0, 0)


def test_prediction_interval_matches_statsmodels_and_needs_three_values():
    expected = OLS(VALUES, np.ones(5)).fit().get_prediction([1]).conf_int(obs=True)[0]
    assert compute_prediction_interval(VALUES) == pytest.approx(expected)
    assert np.isnan(compute_prediction_interval(VALUES[:2])).all()
