import numpy as np
import pytest
from scipy import special

from clinical_topics.metrics.auc import compute_auc_and_auprc
from clinical_topics.metrics.calibration import compute_calibration
from clinical_topics.metrics.statistics import resample_groups
from helpers.calibration_oracle import fit_calibration_models
from helpers.simulated_results import simulate_probabilities


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (5, 3), (0.01, -9), (-1, 0)])
def test_compute_calibration_equals_logistic_regression(scale, shift):
    y, p = simulate_probabilities(scale=scale, shift=shift)
    actual = compute_calibration(np.append(y, np.nan)[:, None], np.append(p, 0.5)[:, None], np.ones((601, 1)))
    np.testing.assert_allclose(
        np.ravel(actual), [fit.params[0] for fit in fit_calibration_models(y, p)], 1e-5
    )


@pytest.mark.parametrize("prevalence", [0.01, 0.03, 0.07, 0.93])
def test_compute_calibration_rare_label_with_bimodal_predictions_converges(prevalence):
    rng = np.random.default_rng(0)
    logits = np.where(rng.random(3000) < prevalence, rng.normal(2.5, 1, 3000), rng.normal(-4.5, 0.7, 3000))
    p = special.expit(logits)
    y = (rng.random(3000) < p).astype(float)
    actual = compute_calibration(y[:, None], p[:, None], np.ones((3000, 1)))
    expected = [fit.params[0] for fit in fit_calibration_models(y, p)]
    np.testing.assert_allclose(np.ravel(actual), expected, 1e-5)


def test_compute_calibration_bootstrap_has_cluster_robust_standard_error():
    y, p = (np.repeat(values, 3) for values in simulate_probabilities(scale=1.5))
    groups = np.arange(len(y)) // 3
    actual = compute_calibration(y[:, None], p[:, None], resample_groups(groups, 2000, seed=0))
    fits = fit_calibration_models(y, p, cov_type="cluster", cov_kwds={"groups": groups})
    np.testing.assert_allclose(np.std(actual, axis=1).ravel(), [fit.bse[0] for fit in fits], 0.05)


def test_metrics_degenerate_labels_are_undefined():
    """The labels are: completely separated, constant in score, of one class, and not fitted."""
    y = np.float32([[0, 0, 0, 0], [0, 1, 0, 1], [1, 0, 0, 0], [1, 1, 0, 1]])
    p = np.transpose([[0, 0.2, 0.8, 1], [0.5] * 4, [0.1, 0.2, 0.3, 0.4], [np.nan] * 4])
    unit_weights = np.ones((4, 1), np.uint8)
    slope, intercept = compute_calibration(y, p, unit_weights)
    np.testing.assert_allclose([slope[0], intercept[0]], [[np.nan] * 4, [0, 0, np.nan, np.nan]], atol=1e-6)
    np.testing.assert_allclose(
        compute_auc_and_auprc(y, p, unit_weights)[:, 0], [[1, 0.5, np.nan, np.nan]] * 2
    )
