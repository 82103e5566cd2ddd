"""AUPRC, the Brier score and calibration, beside the AUC."""

from typing import Any

import polars as pl

from clinical_topics.metrics import MACRO
from clinical_topics.privacy import SUPPRESSED
from clinical_topics.report.phrases import (
    NOT_ESTIMABLE_NOTE,
    SUPPRESSION_NOTE,
    format_label_footnotes,
    format_label_titles,
    format_outcome_heading,
)
from clinical_topics.report.section import Section
from clinical_topics.report.table import (
    NOT_ESTIMABLE,
    Table,
    build_text_table,
    format_calibration,
    format_estimate,
)
from clinical_topics.study import Results

_HEADINGS = ["Model", "AUC", "AUPRC", "Brier score", "Calibration slope", "Calibration intercept"]
_NOTE = (
    "Test-set values (95% CI). AUPRC: area under the precision-recall curve, which by chance is about the "
    "prevalence. A lower Brier score is better. Calibration is perfect at a slope of 1 and an intercept of "
    "0. A slope below 1 means that predictions are too extreme, and above 1 too moderate. An intercept below "
    "0 means that they are too high."
)


def build_section(results: Results) -> Section:
    auc = results.scores.auc.rename({"auc": "value"}).with_columns(measure=pl.lit("auc"))
    data = pl.concat([results.performance, auc], how="diagonal")
    estimates = data.rows_by_key(["label", "model", "measure"], named=True, unique=True)
    titles = format_label_titles(results)
    rows_by_label = {label: _format_rows(results, estimates, label) for label in titles}
    headings = titles | {
        row["label"]: format_outcome_heading(results, row, titles) for row in results.labels.to_dicts()
    }
    rows = [[headings[label], *row] for label in titles for row in rows_by_label[label]]
    notes = [_explain_cells(rows)]
    if results.labels.height > 1 and results.labels.filter("in_macro", "withheld").height:
        notes.append("Other than for AUC, the macro-average omits suppressed outcomes or is suppressed too.")
    flags = results.labels["label", "few_events", "withheld"]
    table = Table(
        results.rounding.round_table(data.join(flags, on="label", how="left", maintain_order="left")),
        build_text_table(["Outcome", *_HEADINGS], rows, merge_repeats=True),
        " ".join([*notes, format_label_footnotes(results)]),
        text_column_count=2,
        has_group_headings=True,
        caption="Test-set discrimination, accuracy and calibration of each model",
    )
    outcome_tables = {}
    for label in results.labels["label"]:
        formatted = build_text_table(_HEADINGS, rows_by_label[label]).drop("AUC")
        note = _explain_cells(rows_by_label[label])
        if SUPPRESSED in rows_by_label[label][0]:
            note = SUPPRESSION_NOTE
        outcome_tables[label] = Table(formatted, formatted, note)
    return Section(
        "Precision and calibration",
        "AUPRC, Brier score, and calibration slope and intercept",
        tables={"performance": table},
        methods=[
            "We also measured the area under the precision-recall curve (AUPRC, as average precision), the "
            "Brier score, the calibration slope, and the calibration intercept at a slope of 1.",
        ],
        outcome_content=outcome_tables,
    )


def _format_rows(results: Results, estimates: dict[Any, dict[str, Any]], label: str) -> list[list[str]]:
    """Format a row per model. `estimates` is keyed by label, model and measure."""
    labels = results.labels.filter(pl.col("in_macro") if label == MACRO else pl.col("label") == label)
    has_withheld_label = labels["withheld"].any()
    rows = []
    for model in results.study.models:
        auc = format_estimate(
            estimates[label, model, "auc"],
            "value",
            results.rounding.get_format_spec(label),
            len(results.study.splits),
        )
        cells = [format_estimate(estimates[label, model, name], "value") for name in ("auprc", "brier")]
        cells += [format_calibration(estimates[label, model, name]) for name in ("slope", "intercept")]
        is_withheld = has_withheld_label and estimates[label, model, "brier"]["value"] is None
        rows.append([model, auc, *([SUPPRESSED] * len(cells) if is_withheld else cells)])
    return rows


def _explain_cells(rows: list[list[str]]) -> str:
    return f"{_NOTE} {NOT_ESTIMABLE_NOTE}" if any(NOT_ESTIMABLE in row for row in rows) else _NOTE
