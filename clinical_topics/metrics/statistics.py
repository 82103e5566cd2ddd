"""Variance estimates, confidence intervals and paired tests. NaN marks an undefined value throughout."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Floats = NDArray[np.float64]
Weights = NDArray[np.uint8]  # Shape (rows, resamples): the number of times that each row is drawn.

ALPHA = 0.05
_MIN_REPLICATE_COUNT = 100
_EPSILON = 1e-12
_BATCH_SIZE = 2048


@dataclass(frozen=True)
class Estimate:
    """Point estimates with their standard errors and degrees of freedom."""

    value: Floats
    standard_error: Floats
    degrees_of_freedom: NDArray[np.integer]

    def __getitem__(self, index: slice) -> "Estimate":
        return Estimate(self.value[index], self.standard_error[index], self.degrees_of_freedom[index])

    def compute_half_width(self) -> Floats:
        return stats.t.ppf(1 - ALPHA / 2, self.degrees_of_freedom) * self.standard_error

    def compute_interval(self) -> tuple[Floats, Floats]:
        """Return the lower and upper limits of Student's 95% interval."""
        half_width = self.compute_half_width()
        return self.value - half_width, self.value + half_width

    def compute_p_value(self) -> Floats:
        """Return two-sided p-values for a true value of zero.

        The AUC of a rare label is discrete, so several splits can agree exactly by chance. The t statistic is
        undefined at a standard error of zero, and the sign test replaces it there.
        """
        magnitude = np.abs(self.value)
        t_statistic = magnitude / np.maximum(self.standard_error, _EPSILON)
        t_test = 2 * stats.t.sf(t_statistic, self.degrees_of_freedom)
        sign_test = np.where(magnitude < _EPSILON, 1, 0.5**self.degrees_of_freedom)
        return np.where((self.standard_error < _EPSILON) & (self.degrees_of_freedom > 0), sign_test, t_test)


@dataclass(frozen=True)
class Sample:
    """Column means, with `residuals` (resamples, columns) whose squares sum to each mean's variance.

    An undefined value has a residual of zero, so columns defined in different resamples can be averaged.
    """

    value: Floats
    residuals: Floats
    degrees_of_freedom: NDArray[np.integer]

    @property
    def variance(self) -> Floats:
        return (self.residuals**2).sum(axis=0)

    def estimate_columns(self) -> Estimate:
        standard_error = np.where(self.degrees_of_freedom > 0, np.sqrt(self.variance), np.nan)
        return Estimate(self.value, standard_error, self.degrees_of_freedom)

    def estimate_mean(self, columns: NDArray[np.bool_], fallback_variance: Floats) -> Estimate:
        """Estimate the mean of `columns`, with Satterthwaite's degrees of freedom (dof).

        A column with no degrees of freedom has no variance estimate, so its `fallback_variance` is added.
        """
        column_count = columns.sum()
        value = np.array([self.value[columns].mean() if column_count else np.nan])
        has_variance = columns & (self.degrees_of_freedom > 0)
        if not has_variance.any():
            return Estimate(value, np.array([np.nan]), np.array([0]))
        added_variance = fallback_variance[columns & ~has_variance].sum()
        variance = (self.residuals[:, columns].sum(axis=1) ** 2).sum() + added_variance
        variances = self.variance[has_variance]
        dofs = self.degrees_of_freedom[has_variance]
        denominator = (variances**2 / dofs).sum()
        numerator = (variances.sum() + np.nan_to_num(added_variance)) ** 2
        dof = min(numerator / denominator if denominator else dofs.min(), dofs.sum(), len(self.residuals) - 1)
        return Estimate(value, np.sqrt([variance]) / column_count, np.array([round(dof)]))


def summarise_resplits(values: Floats, test_to_train_ratio: float) -> Sample:
    """Average each column of per-split `values`, with the variance of Nadeau and Bengio (2003)."""
    count, mean, residuals = _compute_residuals(values)
    return Sample(mean, residuals * np.sqrt(1 / np.maximum(count, 1) + test_to_train_ratio), count - 1)


def summarise_replicates(value: Floats, replicates: Floats) -> Sample:
    """Pair `value` with the variance of its bootstrap `replicates`."""
    count, _, residuals = _compute_residuals(replicates)
    return Sample(value, residuals, np.where(count >= _MIN_REPLICATE_COUNT, count - 1, 0))


def adjust_holm(p_values: Floats) -> Floats:
    """Apply Holm's step-down adjustment to all defined `p_values` as one family."""
    flat = p_values.ravel()
    order = np.argsort(flat)[: np.count_nonzero(~np.isnan(flat))]
    adjusted = np.full(flat.shape, np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(flat[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted.reshape(p_values.shape)


def resample_groups(groups: NDArray[np.integer], replicate_count: int, seed: int) -> Weights:
    """Return the row weights of `replicate_count` cluster bootstrap samples, which draw whole `groups`."""
    distinct_groups, group_of_row = np.unique(groups, return_inverse=True)
    group_count = len(distinct_groups)
    rng = np.random.default_rng(seed)
    weights = np.empty((replicate_count, group_count), np.uint8)
    for replicate in weights:
        replicate[:] = np.bincount(rng.integers(group_count, size=group_count), minlength=group_count)
    return np.ascontiguousarray(weights.T)[group_of_row]


def compute_weighted_sum(values: NDArray, weights: Weights) -> Floats:
    """Compute `weights.T @ values` in batches of rows, to limit the memory for the weights as floats."""
    batches = (slice(start, start + _BATCH_SIZE) for start in range(0, len(values) + 1, _BATCH_SIZE))
    return np.sum([weights[rows].T.astype(float) @ values[rows] for rows in batches], axis=0)


def compute_weighted_mean(values: NDArray[np.floating], weights: Weights) -> Floats:
    """Average each column of `values`, ignoring NaN. The result has shape (resamples, columns)."""
    is_known = ~np.isnan(values)
    sums = compute_weighted_sum(np.where(is_known, values, 0), weights)
    with np.errstate(invalid="ignore"):
        return sums / compute_weighted_sum(is_known, weights)


def _compute_residuals(values: Floats) -> tuple[NDArray[np.intp], Floats, Floats]:
    """Return each column's count and mean of defined values, and residuals scaled to its sample variance."""
    count = (~np.isnan(values)).sum(axis=0)
    with np.errstate(invalid="ignore"):
        mean = np.nansum(values, axis=0) / count
    return count, mean, np.nan_to_num(values - mean) / np.sqrt(np.maximum(count - 1, 1))
