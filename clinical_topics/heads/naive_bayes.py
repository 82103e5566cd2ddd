"""Logistic regression on terms that are scaled per label by naive Bayes (Wang and Manning, 2012).

reports/supervised.md measures each departure from their scale, the plain log-count ratio.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit, kl_div, logit

from clinical_topics.estimators.base import Arrays
from clinical_topics.estimators.targets import compute_prior_log_odds
from clinical_topics.heads.logistic import DEFAULT_TOLERANCE
from clinical_topics.heads.scaled_logistic import ScaledLogisticRegression, compute_inverse_norms
from clinical_topics.memoization import memoize
from clinical_topics.sparse_product import wrap_sparse

_PRIOR_DOCUMENTS = 10  # Pseudo-documents per term, whose label rates are the prevalences.
_NEGATIVE_RATIO_WEIGHT = 0.5  # A term that lowers a label's odds is weaker evidence than one that raises it.
_MIN_RATIO = 0.1
NEGATED_WEIGHT = 0.25  # At full weight, a list of negative findings moves the predictions of a short note.


def compute_label_rates(counts: sparse.csr_array, labels: NDArray) -> tuple[NDArray, NDArray]:
    """Return each label's smoothed rate given each term (terms x labels), and its prevalence."""
    occurrences = wrap_sparse(counts.sign()).T
    prevalences = expit(compute_prior_log_odds(labels))
    positive_counts = occurrences @ np.nan_to_num(labels).astype(np.float32) + _PRIOR_DOCUMENTS * prevalences
    known_counts = occurrences @ (~np.isnan(labels)).astype(np.float32)
    return positive_counts / (known_counts + _PRIOR_DOCUMENTS), prevalences


def compute_term_scales(counts: sparse.csr_array, labels: NDArray) -> NDArray[np.float32]:
    """Return positive scales, terms x labels: a log odds ratio, times the term's information on all labels.

    The information is the fourth root of the summed KL divergence of the rates from the prevalences.
    """
    rates, prevalences = compute_label_rates(counts, labels)
    log_odds_ratios = logit(rates) - logit(prevalences)
    ratios = np.maximum(log_odds_ratios, -_NEGATIVE_RATIO_WEIGHT * log_odds_ratios) + _MIN_RATIO
    divergences = (kl_div(rates, prevalences) + kl_div(1 - rates, 1 - prevalences)).sum(axis=1, keepdims=True)
    return (ratios * np.maximum(divergences, 1e-6) ** 0.25).astype(np.float32)


def fit_scaled_terms(
    X: sparse.csr_array,
    y: NDArray,
    validation: tuple[sparse.csr_array, NDArray],
    scales: NDArray[np.float32],
    Cs: Sequence[float] | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
) -> Arrays:
    """Fit a regression per label on the unit-length rows of `X * scales[:, label]`. All share one C."""
    regression = ScaledLogisticRegression(scales.T, normalize=True, tolerance=tolerance)
    if Cs is not None:
        regression.set_params(Cs=Cs)
    regression.fit(X, y, validation=validation)
    return {
        "squared_scales": scales**2,
        "weights": regression.coef_.T,
        "intercepts": regression.intercept_,
        "C": np.array([regression.C_]),
    }


def compute_scaled_term_logits(X: Any, arrays: Arrays) -> NDArray[np.float32]:
    """Apply the `arrays` of `fit_scaled_terms` to `X`."""
    return X @ arrays["weights"] * compute_inverse_norms(X, arrays["squared_scales"]) + arrays["intercepts"]


@memoize(max_entries=16)
def fit_nblr(
    counts: sparse.csr_array,
    y: NDArray,
    validation: tuple[sparse.csr_array, NDArray],
    term_weights: NDArray[np.float32],
    Cs: Sequence[float] | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
) -> Arrays:
    """Fit the regressions of `nblr`, on the presence of each term. `term_weights` multiply the scales."""
    scales = compute_term_scales(counts, y) * term_weights[:, None]
    validation = validation[0].sign(), validation[1]
    return fit_scaled_terms(counts.sign(), y, validation, scales, Cs, tolerance)


def compute_nblr_logits(counts: sparse.csr_array, arrays: Arrays) -> NDArray[np.float32]:
    """Apply the `arrays` of `fit_nblr` to `counts`."""
    return compute_scaled_term_logits(counts.sign(), arrays)
