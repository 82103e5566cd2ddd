"""The stack's word, tree and embedding members. `fit_*` returns the arrays that `compute_*_logits` reads."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from clinical_topics.estimators.base import Arrays
from clinical_topics.estimators.featurizer import LabeledCorpus
from clinical_topics.estimators.tfidf import compute_idf, compute_sublinear_tf
from clinical_topics.heads.logistic import MultiLabelLogisticRegression, compute_linear_logits
from clinical_topics.heads.naive_bayes import (
    compute_label_rates,
    compute_nblr_logits,
    compute_scaled_term_logits,
    compute_term_scales,
    fit_scaled_terms,
)
from clinical_topics.text.embeddings.passages import normalize_rows
from clinical_topics.topics.hddm.label_model import assign_training_folds, fit_fold_regressions

_MAX_TREE_TERMS = 500
_MAX_ANCHORS = 2048
_MAX_CANDIDATES = 16384  # Notes among which an anchor's neighbors are searched.
_NEIGHBORS_PER_ANCHOR = 11
_KERNEL_GAMMA = 2


def fit_word_member(
    counts: sparse.csr_array, y: NDArray, validation: tuple[sparse.csr_array, NDArray], term_weights: NDArray
) -> Arrays:
    """Fit `nblr`'s regressions on TF-IDF instead of presence, which suits texts that repeat their subject."""
    scales = compute_term_scales(counts, y) * (compute_idf(counts) * term_weights)[:, None]
    validation = compute_sublinear_tf(validation[0]), validation[1]
    return fit_scaled_terms(compute_sublinear_tf(counts), y, validation, scales)


def compute_word_logits(counts: sparse.csr_array, arrays: Arrays) -> NDArray:
    return compute_scaled_term_logits(compute_sublinear_tf(counts), arrays)


def compute_cross_fitted_logits(
    counts: sparse.csr_array, training: LabeledCorpus, term_weights: NDArray, C: float
) -> NDArray:
    """Return `nblr`'s logits of each training row, from regressions fitted without that row's patient."""
    folds = assign_training_folds(training.corpus, counts)
    logits = np.zeros(training.labels.shape, np.float32)
    for fold, arrays in enumerate(fit_fold_regressions(counts, training, folds, None, term_weights, [C])):
        logits[folds == fold] = compute_nblr_logits(counts[folds == fold], arrays)
    return logits


def select_informative_terms(counts: sparse.csr_array, y: NDArray) -> NDArray[np.intp]:
    """Return the columns of the terms most associated with a label, equally many for each label."""
    rates, prevalences = compute_label_rates(counts, y)
    frequencies = counts.sign().sum(axis=0)[:, None]
    z_scores = abs(rates - prevalences) * np.sqrt(frequencies / (counts.shape[0] + 1 - frequencies))
    best_ranks = (-z_scores).argsort(axis=0, kind="stable").argsort(axis=0).min(axis=1)
    return np.sort(best_ranks.argsort(kind="stable")[:_MAX_TREE_TERMS])


def build_tree_input(counts: sparse.csr_array, terms: NDArray[np.intp], nblr_logits: NDArray) -> NDArray:
    """Join the counts of `terms` with every label's logit, so that one label's trees can read the others."""
    return np.hstack([counts[:, terms].toarray(), nblr_logits], dtype=np.float32)


def fit_embedding_member(
    vectors: NDArray,
    y: NDArray,
    validation: tuple[NDArray, NDArray],
    groups: NDArray,
    rng: np.random.Generator,
) -> Arrays:
    """Fit kernel logistic regression with the Nyström approximation.

    An anchor is the mean of neighboring notes of distinct `groups`, so that no patient's vector is saved.
    """
    center = vectors.mean(axis=0)
    shuffled_rows = rng.permutation(len(vectors))
    first_in_group = np.sort(np.unique(groups[shuffled_rows], return_index=True)[1])
    candidates = normalize_rows(vectors[shuffled_rows[first_in_group][:_MAX_CANDIDATES]] - center)
    neighbor_count = min(_NEIGHBORS_PER_ANCHOR, len(candidates))
    similarities = candidates[:_MAX_ANCHORS] @ candidates.T
    neighbors = np.argpartition(similarities, -neighbor_count, axis=1)[:, -neighbor_count:]
    arrays = {"centre": center, "anchors": normalize_rows(candidates[neighbors].mean(axis=1))}
    eigenvalues, eigenvectors = np.linalg.eigh(_compute_kernel(arrays["anchors"] + center, arrays))
    is_retained = eigenvalues > 1e-6 * eigenvalues[-1]
    whitening = (eigenvectors[:, is_retained] / np.sqrt(eigenvalues[is_retained])).astype(np.float32)

    def compute_features(rows: NDArray) -> NDArray:
        return _compute_kernel(rows, arrays).astype(np.float32) @ whitening

    validation_set = compute_features(validation[0]), validation[1]
    regression = MultiLabelLogisticRegression().fit(compute_features(vectors), y, validation=validation_set)
    weights = whitening.astype(float) @ regression.coef_.T
    return arrays | {"weights": weights, "intercepts": regression.intercept_}


def compute_embedding_logits(vectors: NDArray, arrays: Arrays) -> NDArray:
    return compute_linear_logits(_compute_kernel(vectors, arrays), arrays["weights"], arrays["intercepts"])


def _compute_kernel(vectors: NDArray, arrays: Arrays) -> NDArray[np.float64]:
    cosines = normalize_rows(vectors.astype(float) - arrays["centre"]) @ arrays["anchors"].T
    return np.exp(_KERNEL_GAMMA * (cosines - 1))
