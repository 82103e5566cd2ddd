import numpy as np
import pytest
from scipy.special import expit

from clinical_topics.heads.calibration import fit_sigmoids


def test_fit_sigmoids_with_known_distortion_inverts_it():
    rng = np.random.default_rng(0)
    true_logits = rng.normal(-1, 2, (20_000, 2))
    y = (rng.random(true_logits.shape) < expit(true_logits)).astype(float)
    slopes, intercepts = fit_sigmoids(true_logits * [2, 0.5] + [1, -0.5], y)
    assert slopes == pytest.approx([0.5, 2], rel=0.05)
    assert intercepts == pytest.approx([-0.5, 1], abs=0.1)


@pytest.mark.parametrize("event_rows", [[], [0], [49]], ids=["none", "ranked last", "ranked first"])
def test_fit_sigmoids_with_few_events_changes_probabilities_little(event_rows):
    logits = np.linspace(-6, -3, 50)[:, None]
    y = np.zeros((50, 1))
    y[event_rows] = 1
    slope, intercept = fit_sigmoids(logits, y)
    assert slope > 0
    assert abs(expit(slope * logits + intercept) - expit(logits)).max() < 0.1


def test_fit_sigmoids_without_known_labels_returns_identity():
    assert np.ravel(fit_sigmoids(np.ones((5, 1)), np.full((5, 1), np.nan))).tolist() == [1, 0]
