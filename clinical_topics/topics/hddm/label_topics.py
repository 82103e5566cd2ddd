"""Describe each label topic by its words and its subtopics.

Both come from the training labels without cross-fitting, so neither may take part in computing features.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from clinical_topics.estimators.targets import has_both_classes

_MIN_Z_SCORE = 3  # Of the association between a label and its subtopic.
_RESERVED_SUBTOPICS_PER_LABEL = 3


def compute_mean_differences(X: NDArray | sparse.csr_array, labels: NDArray) -> NDArray[np.float64]:
    """Return each column's mean in the rows with a label minus that in the rows without, labels x columns."""
    positive_weights = (labels == 1) / np.maximum((labels == 1).sum(axis=0), 1)
    negative_weights = (labels == 0) / np.maximum((labels == 0).sum(axis=0), 1)
    return ((positive_weights - negative_weights) * has_both_classes(labels)).T @ X


def compute_label_components(
    counts: sparse.csr_array, labels: NDArray, proportions: NDArray, components: NDArray
) -> NDArray[np.float32]:
    """Return each label's word distribution, from the subtopics' `proportions` and `components`.

    A word's weight is its excess document frequency under the label, times its probability in the subtopics
    that the label raises. A label that raises nothing gets the uniform distribution.
    """
    excess_rates = compute_mean_differences(counts.sign(), labels).clip(0)
    weights = excess_rates * (compute_mean_differences(proportions, labels).clip(0) @ components) + 1e-15
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def assign_label_parents(labels: NDArray, proportions: NDArray) -> NDArray[np.intp]:
    """Return the index of each subtopic's label, or the label count if no label raises it significantly.

    Each label first gets up to 3 of its subtopics, so that common labels do not take those of rare ones.
    Every other subtopic goes to the label with the highest z-score.
    """
    roots = np.cbrt(proportions, dtype=float)
    class_sizes = np.maximum([(labels == value).sum(axis=0) for value in (1, 0)], 1)
    standard_errors = np.outer(np.sqrt((1 / class_sizes).sum(axis=0)), roots.std(axis=0) + 1e-9)
    z_scores = compute_mean_differences(roots, labels) / standard_errors
    z_scores[z_scores < _MIN_Z_SCORE] = 0
    parents = np.where(z_scores.any(axis=0), z_scores.argmax(axis=0), labels.shape[1])

    # The logarithm and the divisor favour a label's first subtopic over another label's third.
    ranks = np.arange(1, _RESERVED_SUBTOPICS_PER_LABEL + 1)
    gains = np.vstack([np.log1p(z_scores) / rank for rank in ranks])
    slots, subtopics = linear_sum_assignment(gains, maximize=True)
    is_significant = gains[slots, subtopics] > 0
    parents[subtopics[is_significant]] = slots[is_significant] % labels.shape[1]
    return parents
