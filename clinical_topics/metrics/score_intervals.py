"""Score intervals for AUC, AUPRC and prevalence, whose variance depends on their true value.

A symmetric interval fails with few events: a sample with a high estimate also has a low estimated variance,
which is zero at an estimate of 1. Like Wilson's interval for a proportion, a score interval contains each
candidate value whose variance is compatible with the estimate. A variance function rescales the estimated
variance (Nadeau-Bengio or bootstrap) to each candidate, and raises it where few observations support it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from clinical_topics.metrics.statistics import ALPHA, Estimate, Floats

_PRIOR_OBSERVATION_COUNT = 4  # The weight of the variance function against the estimated variance.
_BISECTION_STEP_COUNT = 40
_CHANCE_AUC = 0.5
_NEAR_CHANCE_RADIUS = 0.2  # The excess variance falls linearly to zero at this distance from chance.
NORMAL_QUANTILE = stats.norm.ppf(1 - ALPHA / 2)


@dataclass(frozen=True)
class ClassSizes:
    """Each label's effective number of independent positive and negative test patients."""

    positives: Floats
    negatives: Floats

    @property
    def minority_size(self) -> Floats:
        return np.minimum(self.positives, self.negatives)

    def __getitem__(self, labels: np.ndarray) -> "ClassSizes":
        return ClassSizes(self.positives[labels], self.negatives[labels])


VarianceFunction = Callable[[Floats, ClassSizes], Floats]


def compute_auc_variance(auc: Floats, sizes: ClassSizes) -> Floats:
    """Apply Hanley and McNeil's (1982) formula, with its larger term given to the minority class.

    That is conservative, and suits notes that do not mention the outcome for some positives.
    """
    reflected_auc = np.maximum(auc, 1 - auc)
    minority_term = reflected_auc / (1 + reflected_auc) / sizes.minority_size
    majority_term = (1 - reflected_auc) / (2 - reflected_auc) / np.maximum(sizes.positives, sizes.negatives)
    return auc * (1 - auc) * (minority_term + majority_term)


def compute_auprc_variance(auprc: Floats, sizes: ClassSizes) -> Floats:
    """Treat average precision as a proportion of the positives."""
    return auprc * (1 - auprc) / sizes.positives


def compute_chance_excess(split_count: int, test_to_train_ratio: float) -> float:
    """Return the fraction by which Nadeau and Bengio's variance is too low for a model that fits noise.

    Such a model's AUC is a sum over pairs of a test patient and a training patient. A pair recurs in another
    split in either order, so two splits have a correlation of 2 x test fraction x training fraction.
    """
    correlation = 2 * test_to_train_ratio / (1 + 2 * test_to_train_ratio) ** 2
    return (correlation / (1 - correlation) - test_to_train_ratio) / (1 / split_count + test_to_train_ratio)


def compute_wilson_interval(proportion: Floats, sample_size: Floats) -> tuple[Floats, Floats]:
    pseudocount = NORMAL_QUANTILE**2
    centre = proportion * sample_size + pseudocount / 2
    half_width = np.sqrt(pseudocount * (sample_size * proportion * (1 - proportion) + pseudocount / 4))
    total = sample_size + pseudocount
    return np.maximum((centre - half_width) / total, 0), np.minimum((centre + half_width) / total, 1)


def compute_score_interval(
    estimate: Estimate,
    label_values: Floats,
    sizes: ClassSizes,
    resample_counts: np.ndarray,
    compute_variance: VarianceFunction,
    chance_excess: float,
) -> tuple[Floats, Floats]:
    """Return the 95% limits of `estimate`, each element of which is the mean of one row of `label_values`.

    `sizes` and `resample_counts` (the resamples that define each value) have the shape of `label_values`. A
    candidate shifts each label of a mean by the same fraction of its distance to 0, or to 1. The estimated
    variance is raised by the fraction `chance_excess` at a value of 0.5, and by less near it.
    """
    label_count = label_values.shape[1]
    # The variance is estimated from the misranked patients, and from at most one value per resample.
    misranked_counts = sizes.minority_size * np.minimum(label_values, 1 - label_values)
    observation_counts = np.minimum(2 * misranked_counts, np.maximum(resample_counts - 1, 0))
    prior_weights = _PRIOR_OBSERVATION_COUNT / (_PRIOR_OBSERVATION_COUNT + observation_counts)

    expected_variance = compute_variance(label_values, sizes).sum(axis=1) / label_count**2
    squared_half_width = np.nan_to_num(estimate.compute_half_width() ** 2)
    observed_scale = squared_half_width / np.where(expected_variance > 0, expected_variance, np.inf)

    def compute_scales(candidates: Floats) -> Floats:
        excess_weights = np.maximum(1 - np.abs(candidates - _CHANCE_AUC) / _NEAR_CHANCE_RADIUS, 0)
        scales = observed_scale[:, None] * (1 + chance_excess * excess_weights)
        return scales + prior_weights * np.maximum(NORMAL_QUANTILE**2 - scales, 0)

    def find_limit(bound: float) -> Floats:
        inside = np.zeros_like(estimate.value)
        outside = np.ones_like(estimate.value)
        for _ in range(_BISECTION_STEP_COUNT):
            fraction = (inside + outside) / 2
            candidates = label_values + fraction[:, None] * (bound - label_values)
            variances = compute_scales(candidates) * compute_variance(candidates, sizes)
            is_inside = (fraction * (bound - estimate.value)) ** 2 <= variances.sum(axis=1) / label_count**2
            inside = np.where(is_inside, fraction, inside)
            outside = np.where(is_inside, outside, fraction)
        return estimate.value + outside * (bound - estimate.value)

    return find_limit(0), find_limit(1)
