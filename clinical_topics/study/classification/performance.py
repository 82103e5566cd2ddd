"""The metrics other than AUC: AUPRC, the Brier score, and the calibration slope and intercept."""

import numpy as np
import polars as pl

from clinical_topics.metrics.calibration import compute_calibration
from clinical_topics.metrics.score_intervals import compute_auprc_variance
from clinical_topics.metrics.statistics import Floats, compute_weighted_mean, summarise_resplits
from clinical_topics.privacy import Mask
from clinical_topics.privacy.suppression import select_disclosive_labels
from clinical_topics.study.classification.design import Study
from clinical_topics.study.classification.intervals import tabulate_mean, tabulate_ranking_metric
from clinical_topics.study.classification.resamples import Resamples

_METRIC_BOUNDS = {"brier": (0, 1), "slope": (-np.inf, np.inf), "intercept": (-np.inf, np.inf)}


def measure_performance(study: Study, resamples: Resamples, labels: pl.DataFrame) -> pl.DataFrame:
    """Return the columns model, measure, label, value, low, high and seeds.

    The macro-average omits the labels that are withheld at any number of seeds. It is undefined if another
    of its labels is withheld, because it would reveal that label's values.
    """
    is_withheld = labels["withheld"].to_numpy()
    is_always_withheld = is_withheld
    if not study.has_fixed_test_set:
        is_always_withheld = select_disclosive_labels(study.labels.values, study.corpus.groups)
    in_macro = labels["in_macro"].to_numpy() & ~is_always_withheld
    tables = {}
    for model in study.models:
        metrics = [
            resamples.ranking_metrics[model][1],
            _compute_brier_scores(resamples, model),
            *_compute_pooled_calibration(resamples, model),
        ]
        auprc, *others = np.where(is_withheld, np.nan, metrics)
        tables[model, "auprc"] = tabulate_ranking_metric(resamples, auprc, in_macro, compute_auprc_variance)
        variances = _compute_stratification_variances(resamples, model)
        for (metric, bounds), values in zip(_METRIC_BOUNDS.items(), others, strict=True):
            tables[model, metric] = tabulate_mean(resamples, values, in_macro, bounds, variances[metric])
    return pl.concat(
        table.select(pl.lit(model).alias("model"), pl.lit(metric).alias("measure"), pl.all())
        for (model, metric), table in tables.items()
    )


def tabulate_calibration(resamples: Resamples, model: str, in_macro: Mask, is_omitted: Mask) -> pl.DataFrame:
    """Return measure ("slope" or "intercept"), label, value, low, high and seeds. Omitted labels are null."""
    estimates = _compute_pooled_calibration(resamples, model, is_omitted)
    variances = _compute_stratification_variances(resamples, model)
    return pl.concat(
        tabulate_mean(resamples, values, in_macro, _METRIC_BOUNDS[metric], variances[metric]).select(
            pl.lit(metric).alias("measure"), pl.all()
        )
        for metric, values in zip(("slope", "intercept"), estimates, strict=True)
    )


def _compute_brier_scores(resamples: Resamples, model: str) -> Floats:
    return resamples.compute_metric(
        lambda split, weights: compute_weighted_mean((split.probabilities[model] - split.y) ** 2, weights)
    )


def _compute_pooled_calibration(resamples: Resamples, model: str, is_omitted: Mask | None = None) -> Floats:
    """Return the calibration slope and intercept, with shape (2, resamples, labels).

    Repeated splits share one regression, because the slope of a test set with few events is biased upwards
    and averaging does not remove that. A split's value is its test set's one-step update of the pooled fit.
    Each fold of sites has its own intercept in the slope's regression: a fold with a high prevalence leaves a
    low one to train on, which would otherwise bias the slope downwards.
    """
    probabilities = resamples.concatenate_probabilities(model)
    if is_omitted is not None:
        probabilities = np.where(is_omitted, np.nan, probabilities)
    if resamples.is_bootstrap:
        return compute_calibration(resamples.y, probabilities, resamples.weights[0])
    y = np.where(np.isnan(probabilities), np.nan, resamples.y)
    row_counts = [len(split.y) for split in resamples.splits]
    split_weights = np.eye(len(row_counts), dtype=np.uint8).repeat(row_counts, axis=0)
    strata = np.arange(len(row_counts)).repeat(row_counts) if resamples.is_cross_validation else None
    updates = compute_calibration(y, probabilities, split_weights, strata)
    pooled = updates.mean(axis=1, keepdims=True)
    has_rows = compute_weighted_mean(np.isfinite(y).astype(np.float32), split_weights) > 0
    is_informative = np.array([has_rows, has_rows])
    if resamples.is_cross_validation:  # A fold with one class has no influence on the slope.
        is_informative[0] &= resamples.prevalences % 1 > 0
    split_counts = is_informative.sum(axis=1, keepdims=True)
    return np.where(is_informative, pooled + split_counts * (updates - pooled), np.nan)


def _compute_stratification_variances(resamples: Resamples, model: str) -> dict[str, Floats]:
    """Return, per metric and label, the sampling variance that the variance between splits omits.

    Stratified test sets all have the same prevalence, which another sample of patients would not have. The
    Brier score and the calibration intercept depend on it, so its missing variance is propagated to them.
    """
    variances = {metric: np.zeros(len(resamples.labels)) for metric in _METRIC_BOUNDS}
    if resamples.tests_each_row_once:  # Neither the bootstrap nor a fold of sites is stratified.
        return variances
    prevalence = summarise_resplits(resamples.prevalences, resamples.test_to_train_ratio)
    unit_variance = prevalence.value * (1 - prevalence.value)
    missing_variance = np.maximum(unit_variance / resamples.known_sizes - prevalence.variance, 0)
    squared_errors = (resamples.concatenate_probabilities(model) - resamples.y) ** 2
    unit_weights = np.concatenate(resamples.weights)
    positive_error, negative_error = (
        compute_weighted_mean(np.where(resamples.y == value, squared_errors, np.nan), unit_weights)[0]
        for value in (1, 0)
    )
    variances["brier"] = np.nan_to_num(missing_variance * (positive_error - negative_error) ** 2)
    variances["intercept"] = missing_variance / np.where(unit_variance > 0, unit_variance**2, np.inf)
    return variances
