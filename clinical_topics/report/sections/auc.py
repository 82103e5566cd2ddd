"""The AUC of each model on each label, as a table and a forest plot."""

import polars as pl

from clinical_topics.metrics import MACRO
from clinical_topics.metrics.statistics import ALPHA
from clinical_topics.report.figures import plan_forest_pages
from clinical_topics.report.phrases import (
    describe_macro_exclusion,
    format_label_footnotes,
    format_label_titles,
    format_reference_title,
    get_split_noun,
)
from clinical_topics.report.section import Plot, Section
from clinical_topics.report.summary import get_comparison
from clinical_topics.report.table import (
    Table,
    build_text_table,
    format_estimate,
    format_p_value,
    format_prevalence,
)
from clinical_topics.study import Results, Study

_WINNER_NOTE = f"▲ Significantly better than every other model (Holm-adjusted P < {ALPHA})."


def build_section(results: Results) -> Section:
    study = results.study
    macro_label_count = len(results.scores.macro_labels)
    methods = [
        "We measured discrimination by the area under the receiver operating characteristic curve (AUC)."
    ]
    if results.labels.height > 1:
        methods.append(f"The macro-average is the unweighted mean over {macro_label_count} outcomes.")
        if macro_label_count < results.labels.height:
            methods.append(f"An outcome was excluded from it if {describe_macro_exclusion(study)}.")
    auc_by_seed = results.rounding.coarsen_for_single_seed().round_table(results.scores.per_seed)
    caption = (
        "Each model's AUC, and in grey each reference model's."
        if study.reference_models
        else "Each model's AUC."
    )
    return Section(
        "Discrimination (AUC)",
        "Select an outcome for its curves, thresholds, subgroups and topics",
        tables={"auc": _build_table(results), "auc_by_seed": Table(auc_by_seed)},
        plots={"forest": Plot(caption, plan_forest_pages(study, *get_forest_data(results)))},
        methods=methods,
        is_expanded=True,
        outcome_content={label: _build_outcome_table(results, label) for label in study.labels.names},
    )


def get_forest_data(results: Results) -> tuple[pl.DataFrame, list[str]]:
    """Return the forest plot's AUCs and row titles. Round the AUCs, because an SVG file reveals them."""
    titles = format_label_titles(results)
    auc = pl.concat([results.scores.auc, results.scores.reference_auc])
    auc = auc.filter(pl.col("label").is_in(list(titles)))
    return results.rounding.round_table(auc), list(titles.values())


def _build_table(results: Results) -> Table:
    scores = results.scores
    seed_count = len(results.study.splits)
    auc_by_label = scores.auc.rows_by_key("label", named=True)
    label_rows = results.labels.rows_by_key("label", named=True, unique=True)
    titles = format_label_titles(results)
    winners = {label: scores.winner(label) for label in titles}
    rows = []
    for label, title in titles.items():
        cells = [
            ("▲ " if row["model"] == winners[label] else "")
            + format_estimate(row, "auc", results.rounding.get_format_spec(label), seed_count)
            for row in auc_by_label[label]
        ]
        rows.append([title, "" if label == MACRO else format_prevalence(label_rows[label]), *cells])
    note = f"Test-set AUC (95% CI){_describe_mean(results.study)}. "
    note += "Events are counted in the whole study population. "
    if any(winners.values()):
        note += f"{_WINNER_NOTE} "
    data = scores.auc.join(results.labels, on="label", how="left", maintain_order="left")
    return Table(
        results.rounding.round_table(data["model", "label", "positives", "auc", "low", "high"]),
        build_text_table(["Outcome", "Events, n (%)", *results.study.models], rows),
        note + format_label_footnotes(results),
        has_total_row=MACRO in titles,
        caption="Area under the ROC curve (AUC) of each model, by outcome",
    )


def _build_outcome_table(results: Results, label: str) -> Table:
    """Tabulate the AUC of every model and reference model on `label`, against the highest model's."""
    scores = results.scores
    format_spec = results.rounding.get_format_spec(label)
    model_auc = scores.auc.filter(label=label)
    best_model = model_auc["model"][model_auc["auc"].arg_max() or 0]
    comparisons = pl.concat([scores.comparisons, scores.reference_comparisons]).filter(label=label)
    rows = []
    for row in pl.concat([model_auc, scores.reference_auc.filter(label=label)]).to_dicts():
        name = row["model"]
        title = format_reference_title(name) if name in results.study.reference_models else name
        marker = "▲ " if name == scores.winner(label) else ""
        cells = ["", ""]
        if name != best_model:
            comparison = get_comparison(comparisons, name, best_model, label)
            p_value = "" if comparison["p_holm"] is None else format_p_value(comparison["p_holm"])
            cells = [format_estimate(comparison, "difference", f"+{format_spec}"), p_value]
        rows.append(
            [title, marker + format_estimate(row, "auc", format_spec, len(results.study.splits)), *cells]
        )
    formatted = build_text_table(["Model", "AUC", f"Difference from {best_model}", "Holm-adjusted P"], rows)
    note = f"Test-set AUC (95% CI){_describe_mean(results.study)}. 0.5 is chance and 1 is perfect."
    if len(rows) == 1:
        return Table(formatted, formatted[:, :2], note)
    note += " P is adjusted for all comparisons on all outcomes, and the CIs are not."
    return Table(formatted, formatted, note + (f" {_WINNER_NOTE}" if scores.winner(label) else ""))


def _describe_mean(study: Study) -> str:
    return f", averaged over {len(study.splits)} {get_split_noun(study)}s" if len(study.splits) > 1 else ""
