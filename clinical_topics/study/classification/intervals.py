"""Tabulate a metric's estimates and 95% intervals, for each label and then for the macro-average.

Throughout, `values` has shape (resamples, labels), and `in_macro` marks the labels of the macro-average.
"""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clinical_topics.metrics import MACRO
from clinical_topics.metrics.score_intervals import (
    VarianceFunction,
    compute_auc_variance,
    compute_chance_excess,
    compute_score_interval,
)
from clinical_topics.metrics.statistics import Estimate, Floats
from clinical_topics.privacy import Mask
from clinical_topics.study.classification.resamples import Resamples

_RANDOM_RANK_VARIANCE = 1 / 12  # The variance of a uniform variable on [0, 1].


def tabulate_auc(resamples: Resamples, model: str, in_macro: Mask) -> pl.DataFrame:
    """Tabulate the AUCs of `model` with score intervals, which are widened near 0.5 for repeated splits."""
    values = resamples.get_aucs(model)
    ratio = resamples.test_to_train_ratio
    excess = 0 if resamples.tests_each_row_once else compute_chance_excess(len(values), ratio)
    table = tabulate_ranking_metric(resamples, values, in_macro, compute_auc_variance, excess)
    return table.select(pl.lit(model).alias("model"), pl.all()).rename({"value": "auc"})


def tabulate_auc_difference(resamples: Resamples, values: Floats, in_macro: Mask) -> pl.DataFrame:
    """Tabulate differences in AUC with Student's intervals and p-values.

    A label with no variance estimate adds the variance of two random rankings to the macro-average.
    """
    fallback_variance = 2 * _RANDOM_RANK_VARIANCE / resamples.class_sizes.minority_size
    estimate = _estimate_means(resamples, values, in_macro, fallback_variance)
    table = _build_table(resamples, values, in_macro, estimate, np.clip(estimate.compute_interval(), -1, 1))
    return table.with_columns(p=estimate.compute_p_value())


def tabulate_mean(
    resamples: Resamples, values: Floats, in_macro: Mask, bounds: tuple[float, float], added_variance: Floats
) -> pl.DataFrame:
    """Tabulate with Student's intervals, clipped to `bounds`. `added_variance` has a value per label."""
    estimate = _estimate_means(resamples, values, in_macro, np.full(values.shape[1], np.nan))
    macro_variance = added_variance[in_macro].sum() / max(int(in_macro.sum()), 1) ** 2
    variance = estimate.standard_error**2 + np.append(added_variance, macro_variance)
    estimate = replace(estimate, standard_error=np.sqrt(variance))
    return _build_table(resamples, values, in_macro, estimate, np.clip(estimate.compute_interval(), *bounds))


def tabulate_ranking_metric(
    resamples: Resamples,
    values: Floats,
    in_macro: Mask,
    compute_variance: VarianceFunction,
    excess: float = 0,
) -> pl.DataFrame:
    """Tabulate AUCs or AUPRCs with score intervals. A class of one patient gives no interval."""
    estimate = _estimate_means(resamples, values, in_macro, np.zeros(values.shape[1]))
    resample_counts = (~np.isnan(values)).sum(axis=0)

    def compute_limits(rows: slice, labels: NDArray[np.intp]) -> Floats:
        """Compute the limits of `estimate[rows]`, where each row of `labels` lists the labels averaged."""
        has_interval = (resamples.event_counts[labels] > 1).any(axis=1)
        if not has_interval.any():
            return np.full((2, len(labels)), np.nan)
        sizes = resamples.class_sizes[labels]
        limits = compute_score_interval(
            estimate[rows], estimate.value[labels], sizes, resample_counts[labels], compute_variance, excess
        )
        return np.where(has_interval, limits, np.nan)

    label_limits = compute_limits(slice(None, -1), np.arange(values.shape[1])[:, None])
    macro_limits = compute_limits(slice(-1, None), np.flatnonzero(in_macro)[None])
    return _build_table(resamples, values, in_macro, estimate, np.hstack([label_limits, macro_limits]))


def _estimate_means(resamples: Resamples, values: Floats, in_macro: Mask, fallback: Floats) -> Estimate:
    """Estimate each label's mean over the resamples that define it, and append the macro-average."""
    sample = resamples.summarise_metric(values)
    labels = sample.estimate_columns()
    macro = sample.estimate_mean(in_macro, fallback)
    return Estimate(*map(np.append, vars(labels).values(), vars(macro).values(), strict=True))


def _build_table(
    resamples: Resamples, values: Floats, in_macro: Mask, estimate: Estimate, limits: Floats
) -> pl.DataFrame:
    """Return the columns label, value, low, high and seeds (the number of splits that define the value)."""
    is_defined = ~np.isnan(values[: len(resamples.splits)])
    seed_counts = np.append(is_defined.sum(axis=0), is_defined[:, in_macro].any(axis=1).sum())
    seed_counts[np.isnan(estimate.value)] = 0
    columns = [[*resamples.labels, MACRO], estimate.value, *limits, seed_counts]
    return pl.DataFrame(columns, ["label", "value", "low", "high", "seeds"], orient="col").fill_nan(None)
