"""The spread of the AUC between held-out sites."""

import numpy as np
import polars as pl

from clinical_topics.metrics import MACRO
from clinical_topics.metrics.heterogeneity import compute_prediction_interval, estimate_heterogeneity
from clinical_topics.metrics.score_intervals import NORMAL_QUANTILE
from clinical_topics.metrics.statistics import Floats
from clinical_topics.privacy.rounding import DEFAULT_DECIMALS
from clinical_topics.study.classification.design import Study
from clinical_topics.study.classification.subgroup_variables import POOLED, get_subgroup_title

_STATISTICS = ("lowest", "highest", "between_sd", "i_squared", "prediction_low", "prediction_high")
_SCHEMA = pl.Schema({"model": str, "label": str, "sites": int} | dict.fromkeys(_STATISTICS, float))


def measure_site_spread(
    study: Study, subgroup_auc: pl.DataFrame, macro_label_count: int
) -> pl.DataFrame | None:
    """Return a row for each model and label that two named sites have an AUC for. None for other designs.

    The macro-average has a row only if those sites share `macro_label_count` labels, as the study's has.
    """
    if study.site_column is None:
        return None
    if subgroup_auc.is_empty():
        return pl.DataFrame(schema=_SCHEMA)
    aucs = subgroup_auc.filter(pl.col("subgroup") != POOLED, trait=get_subgroup_title(study.site_column))
    aucs = aucs.filter((pl.col("label") != MACRO) | (pl.col("labels") >= macro_label_count))
    rows = []
    for keys, table in aucs.group_by("model", "label", maintain_order=True):
        # The published digits are used, so that the statistics reveal nothing more.
        estimates = table["auc", "low", "high"].drop_nulls().to_numpy().round(DEFAULT_DECIMALS)
        if len(estimates) > 1:
            rows.append([*keys, len(estimates), *_estimate_spread(*estimates.T)])
    return pl.DataFrame(rows, _SCHEMA, orient="row").fill_nan(None)


def compute_auc_prediction_interval(aucs: Floats) -> Floats:
    """Compute the limits on the arcsine square root scale, because the logit of a perfect AUC is infinite."""
    return np.sin(compute_prediction_interval(np.arcsin(np.sqrt(aucs))).clip(0, np.pi / 2)) ** 2


def _estimate_spread(aucs: Floats, lows: Floats, highs: Floats) -> list[float]:
    """Return _STATISTICS for the sites' `aucs`, whose standard errors are taken from their 95% limits."""
    standard_errors = np.maximum(highs - lows, 10.0**-DEFAULT_DECIMALS) / (2 * NORMAL_QUANTILE)
    between_variance, i_squared = estimate_heterogeneity(aucs, standard_errors**2)
    return [
        aucs.min(),
        aucs.max(),
        np.sqrt(between_variance),
        i_squared,
        *compute_auc_prediction_interval(aucs),
    ]
