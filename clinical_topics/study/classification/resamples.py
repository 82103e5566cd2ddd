"""The test predictions of a study, and the resamples of them over which each metric varies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from clinical_topics.metrics.auc import compute_auc_and_auprc
from clinical_topics.metrics.score_intervals import ClassSizes
from clinical_topics.metrics.statistics import (
    Floats,
    Sample,
    Weights,
    compute_weighted_mean,
    resample_groups,
    summarise_replicates,
    summarise_resplits,
)
from clinical_topics.privacy.counts import MIN_PATIENTS, Mask, coarsen_small_counts, count_minority_class

REPLICATE_COUNT = 2000


@dataclass(frozen=True)
class SplitPredictions:
    """One test set's labels and groups, and each model's outputs (NaN for a label that was not fitted)."""

    y: NDArray[np.float32]
    groups: NDArray[np.integer]
    scores: dict[str, Floats]
    probabilities: dict[str, Floats] = field(default_factory=dict)
    thresholds: dict[str, Floats] = field(default_factory=dict)  # (2, labels), from the validation set.

    def select_rows(self, mask: Mask, models: Sequence[str]) -> Self:
        scores, probabilities = (
            {name: values[mask] for name, values in outputs.items() if name in models}
            for outputs in (self.scores, self.probabilities)
        )
        return replace(
            self, y=self.y[mask], groups=self.groups[mask], scores=scores, probabilities=probabilities
        )


@dataclass(frozen=True)
class Resamples:
    """The resamples are each split's test set and then, if `is_bootstrap`, its bootstrap replicates."""

    splits: Sequence[SplitPredictions]
    weights: Sequence[Weights]
    labels: tuple[str, ...]  # Excludes the macro-average.
    test_to_train_ratio: float
    is_bootstrap: bool
    is_cross_validation: bool = False  # Whether the splits are folds with disjoint test sets.

    @classmethod
    def from_predictions(
        cls, splits: Sequence[SplitPredictions], labels: tuple[str, ...], size_ratio: float, method: str
    ) -> Self:
        """Build the resamples for the variance `method`, which is "bootstrap" for a single split.

        `size_ratio` is the size of a test set divided by that of a training set.
        """
        weights = [np.ones((len(split.y), 1), np.uint8) for split in splits]
        is_bootstrap = method == "bootstrap"
        if is_bootstrap:
            (split,) = splits
            weights = [np.hstack([*weights, resample_groups(split.groups, REPLICATE_COUNT, seed=0)])]
        return cls(splits, weights, labels, size_ratio, is_bootstrap, method == "cross-validation")

    @property
    def tests_each_row_once(self) -> bool:
        """Whether a sum over all test sets is an exact count of rows, which could be a small cell."""
        return len(self.splits) == 1 or self.is_cross_validation

    def select_rows(self, masks: Sequence[Mask], models: Sequence[str]) -> Self:
        """Keep the rows in `masks` (one per split), and the outputs of `models`."""
        splits = [split.select_rows(mask, models) for split, mask in zip(self.splits, masks, strict=True)]
        weights = [values[mask] for values, mask in zip(self.weights, masks, strict=True)]
        return replace(self, splits=splits, weights=weights)

    def compute_metric(self, metric: Callable[[SplitPredictions, Weights], Floats]) -> Floats:
        """Apply `metric` to each split, and concatenate the results along the resample axis (-2)."""
        return np.concatenate(list(map(metric, self.splits, self.weights, strict=True)), axis=-2)

    def concatenate_probabilities(self, model: str) -> Floats:
        return np.concatenate([split.probabilities[model] for split in self.splits])

    @cached_property
    def y(self) -> NDArray[np.float32]:
        return np.concatenate([split.y for split in self.splits])

    @cached_property
    def groups(self) -> NDArray[np.integer]:
        return np.concatenate([split.groups for split in self.splits])

    @cached_property
    def ranking_metrics(self) -> dict[str, Floats]:
        """Each model's AUCs and AUPRCs, with shape (2, resamples, labels)."""
        return {model: self._compute_ranking_metrics(model) for model in self.splits[0].scores}

    def _compute_ranking_metrics(self, model: str) -> Floats:
        return self.compute_metric(lambda s, weights: compute_auc_and_auprc(s.y, s.scores[model], weights))

    def get_aucs(self, model: str) -> Floats:
        """Return the AUCs of `model`, with shape (resamples, labels)."""
        return self.ranking_metrics[model][0]

    def find_ranked_labels(self, models: Sequence[str]) -> Mask:
        """Find the labels for which each of `models` has an AUC in at least one split."""
        is_defined = [~np.isnan(self.get_aucs(model)[: len(self.splits)]) for model in models]
        return np.any(is_defined, axis=1).all(axis=0)

    @cached_property
    def event_counts(self) -> NDArray[np.integer]:
        """The number of tested patients in each label's minority class."""
        return count_minority_class(self.y, self.groups)

    @cached_property
    def class_sizes(self) -> ClassSizes:
        """Each label's effective class sizes, over the splits that have both of its classes."""
        ys = [np.where((s.y == 0).any(axis=0) & (s.y == 1).any(axis=0), s.y, np.nan) for s in self.splits]
        sizes = np.array([self.count_effective_patients([y == value for y in ys]) for value in (1, 0)])
        if len(self.splits) == 1:  # An interval on a single test set could be inverted to give these counts.
            sizes = sizes.round(9)
            sizes = np.where(self.event_counts < MIN_PATIENTS, coarsen_small_counts(sizes), sizes)
        return ClassSizes(*sizes)

    @cached_property
    def prevalences(self) -> Floats:
        """The prevalences in the test sets, with shape (splits, labels)."""
        return self.compute_metric(lambda split, weights: compute_weighted_mean(split.y, weights[:, :1]))

    @cached_property
    def known_sizes(self) -> Floats:
        """The effective number of test patients for whom each label is known."""
        return self.count_effective_patients([~np.isnan(split.y) for split in self.splits])

    def count_effective_patients(self, masks: Sequence[Mask]) -> Floats:
        """Return Kish's effective sample size of a mean over splits of means over the selected rows.

        `masks` has a (rows, labels) mask per split. A patient's rows count as one observation.
        """
        row_weights = np.concatenate([mask / np.maximum(mask.sum(axis=0), 1) for mask in masks])
        patient_weights = np.column_stack([np.bincount(self.groups, column) for column in row_weights.T])
        with np.errstate(invalid="ignore"):
            return patient_weights.sum(axis=0) ** 2 / (patient_weights**2).sum(axis=0)

    def summarise_metric(self, values: Floats) -> Sample:
        """Estimate the mean and variance of `values` (resamples, labels) by the variance method.

        The minority class limits the degrees of freedom: resampling the same patients adds no information.
        """
        if self.is_bootstrap:
            sample = summarise_replicates(values[0], values[1:])
        else:
            sample = summarise_resplits(values, self.test_to_train_ratio)
        degrees_of_freedom = np.minimum(sample.degrees_of_freedom, self.event_counts - 1)
        return replace(sample, degrees_of_freedom=degrees_of_freedom)
