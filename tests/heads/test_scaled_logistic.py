import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from clinical_topics.heads.naive_bayes import compute_nblr_logits, compute_term_scales, fit_nblr
from clinical_topics.heads.scaled_logistic import ScaledLogisticRegression


def generate_problem():
    """Return counts with an empty row, and labels with unknown values and a column of one class."""
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.3, (300, 40)).astype(np.float32)
    counts[0] = 0
    y = (counts[:, :3] + rng.normal(0, 0.5, (300, 3)) > 0.7).astype(np.float32)
    y[::5, 2] = np.nan
    y[:, 1] = 0
    return counts, y


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("is_normalized", [False, True])
def test_scaled_regression_matches_scikit_learn_on_each_scaled_matrix(is_sparse, is_normalized):
    counts, y = generate_problem()
    scales = np.random.default_rng(1).uniform(0.05, 2, (3, 40))
    X = sparse.csr_array(counts) if is_sparse else counts
    logits = (
        ScaledLogisticRegression(scales, [3], is_normalized).fit(X, y, validation=(X, y)).decision_function(X)
    )
    for label in (0, 2):
        scaled = normalize(counts * scales[label]) if is_normalized else counts * scales[label]
        is_known = ~np.isnan(y[:, label])
        reference = LogisticRegression(alpha=1 / 3, tol=1e-8).fit(scaled[is_known], y[is_known, label])
        np.testing.assert_allclose(logits[:, label], reference.decision_function(scaled), atol=0.05)
    assert logits[:, 1] == pytest.approx(np.log(0.5 / 300.5))


def test_compute_term_scales_gives_each_label_its_own_decisive_term():
    counts, y = generate_problem()
    assert compute_term_scales(sparse.csr_array(counts), y)[:, [0, 2]].argmax(axis=0).tolist() == [0, 2]


def test_compute_nblr_logits_ignores_repeated_terms_and_matches_the_fit():
    counts, y = generate_problem()
    counts = sparse.csr_array(counts)
    arrays = fit_nblr(counts, y, (counts, y), np.ones(40, "f"), [3])
    regression = ScaledLogisticRegression(compute_term_scales(counts, y).T, [3], normalize=True)
    expected = regression.fit(counts.sign(), y, validation=(counts.sign(), y)).decision_function(
        counts.sign()
    )
    np.testing.assert_allclose(compute_nblr_logits(5 * counts, arrays), expected, atol=1e-4)
