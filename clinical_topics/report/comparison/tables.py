"""Format the tables and warnings of a comparison."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from clinical_topics.plotting import SYNTHETIC_NOTICE
from clinical_topics.study.topic_quality.comparison import (
    LEVEL_METRICS,
    PERPLEXITY_METRICS,
    TREE_METRICS,
    Comparison,
)
from clinical_topics.study.topic_quality.plan import ComparisonPlan

_MAIN_METRICS = (
    "topics",
    *PERPLEXITY_METRICS,
    "c_v",
    "npmi",
    "diversity",
    "quality",
    "stability",
    "fit_seconds",
)
HEADINGS = {  # Each metric's heading and format specification.
    "completion_perplexity": ("Completion perplexity", ",.1f"),
    "reconstruction_perplexity": ("Reconstruction perplexity", ",.1f"),
    "topics": ("Topics", "g"),
    "c_v": ("C_V", ".3f"),
    "npmi": ("NPMI", ".3f"),
    "diversity": ("Diversity", ".3f"),
    "quality": ("Quality", ".3f"),
    "stability": ("Stability", ".3f"),
    "fit_seconds": ("Fit, s", ",.1f"),
    "parent_coherence": ("NPMI with parent", ".3f"),
    "other_parent_coherence": ("With other parents", ".3f"),
    "closer_to_parent": ("Closer to own", ".0%"),
    "childless": ("Childless", ".1f"),
    "dead": ("Dead", ".1f"),
    "duplicates": ("Duplicate", ".1f"),
}


def format_main_table(comparison: Comparison, *, with_sd: bool = True) -> pl.DataFrame:
    return _format_table(comparison.table, _MAIN_METRICS, with_sd)


def format_tree_table(comparison: Comparison) -> pl.DataFrame:
    return _format_table(comparison.table.drop_nulls("topics"), TREE_METRICS)


def format_level_table(comparison: Comparison) -> pl.DataFrame:
    table = _format_table(comparison.levels, LEVEL_METRICS)
    return table.insert_column(2, comparison.levels["level"].alias("Level"))


def list_warnings(plan: ComparisonPlan) -> list[str]:
    """List the limitations that a reader must know before quoting a result."""
    warnings = [SYNTHETIC_NOTICE] if plan.source.synthetic else []
    if not plan.has_groups:
        warnings.append("Split by document. If one patient has several, these perplexities are too low.")
    if sum(spec.is_reference for spec in plan.model_specs.values()) > 1:
        warnings.append("Models that map concepts read other tokens. Compare them only with each other.")
    if len(plan.splits) == 1:
        warnings.append("One seed gives no spread and no stability. Raise --seeds.")
    return warnings


def _format_table(table: pl.DataFrame, metrics: Sequence[str], with_sd: bool = True) -> pl.DataFrame:
    rows = table.to_dicts()
    cells = {HEADINGS[metric][0]: [_format_cell(row, metric, with_sd) for row in rows] for metric in metrics}
    return pl.DataFrame({"Model": table["model"], "Size": table["size"]} | cells)


def _format_cell(row: dict[str, Any], metric: str, with_sd: bool) -> str:
    mean = row[metric]
    sd = row.get(f"{metric}_sd") if with_sd else None
    if mean is None:
        return ""
    if metric == "topics":  # The count varies between seeds only for a model that grows its tree.
        return f"{round(mean, 1):g}" + (f" ± {sd:.1f}" if sd else "")
    values = [mean] if sd is None else [mean, sd]
    return " ± ".join(format(value, HEADINGS[metric][1]) for value in values).replace("-", "\N{MINUS SIGN}")
