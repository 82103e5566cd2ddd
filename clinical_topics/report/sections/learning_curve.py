"""The AUC by the number of training patients."""

from functools import partial

import polars as pl
from matplotlib.figure import Figure

from clinical_topics.metrics import MACRO
from clinical_topics.plotting import use_figure_style
from clinical_topics.privacy import ROUNDING_BASE
from clinical_topics.privacy.rounding import DEFAULT_DECIMALS, RoundingPolicy
from clinical_topics.report.figures import PAGE_WIDTH_INCHES, create_figure, get_model_style
from clinical_topics.report.phrases import get_main_metric_name, join_names
from clinical_topics.report.section import Plot, Section
from clinical_topics.report.table import Table, build_text_table, format_estimate
from clinical_topics.study import Results


def build_section(results: Results) -> Section | None:
    if (curve := results.learning_curve) is None:
        return None
    decimals = dict.fromkeys(curve["label"], DEFAULT_DECIMALS) | results.rounding.decimals
    data = RoundingPolicy(decimals).round_table(curve, exclude=("fraction",))
    macro = data.filter(label=MACRO)
    percentages = [f"{100 * fraction:g}%" for fraction in results.study.learning_curve_splits]
    caption = f"Test {get_main_metric_name(results)} (95% CI) by the number of training patients."
    return Section(
        "Learning curve",
        "Would more labelled notes help?",
        tables={"learning_curve": _build_table(results, data)},
        plots={"learning_curve": Plot(caption, [partial(_draw_curve, results, macro)])},
        methods=[
            f"For a learning curve, each model was refitted on nested random subsets of "
            f"{join_names(percentages)} of the training patients, with the same validation and test sets."
        ],
    )


def _build_table(results: Results, data: pl.DataFrame) -> Table:
    format_spec = results.rounding.get_format_spec(MACRO)
    points = data.filter(label=MACRO).rows_by_key(["fraction", "patients"], named=True)
    rows = [
        [
            f"{100 * fraction:g}%\nabout {patient_count:,}",
            *(format_estimate(row, "auc", format_spec) for row in estimates),
        ]
        for (fraction, patient_count), estimates in points.items()
    ]
    half = list(points.values())[-2]
    gains = [format_estimate(row, "gain", f"+{format_spec}", interval_prefix="gain_") for row in half]
    rows.append(["Gain from 50% to 100%", *gains])
    improving = [row["model"] for row in half if (row["gain_low"] or 0) > 0]
    note = f"Test {get_main_metric_name(results)} (95% CI). Patients are to the nearest {ROUNDING_BASE}. "
    if improving:
        note += (
            f"The last doubling improved {join_names(improving)}, so more labelled notes would probably help."
        )
    else:
        note += "The last doubling made no significant improvement. Its CI shows the largest likely gain."
    if half[0]["labels"] < len(results.scores.macro_labels):
        note += f" Every row covers the {half[0]['labels']} outcome(s) that could be fitted at every size."
    if results.study.variance_method == "bootstrap":
        note += " The CIs omit the variation between random subsets."
    formatted = build_text_table(["Training patients", *results.study.models], rows)
    return Table(data, formatted, note, has_total_row=True, caption="AUC by the number of training patients")


@use_figure_style()
def _draw_curve(results: Results, macro: pl.DataFrame) -> Figure:
    study = results.study
    legend = [(name, get_model_style(index)) for index, name in enumerate(study.models)]
    figure = create_figure(PAGE_WIDTH_INCHES, 3, legend, study.source.synthetic)
    axes = figure.subplots()
    for index, (name, style) in enumerate(legend):
        fractions, auc, low, high = macro.filter(model=name)["fraction", "auc", "low", "high"].to_numpy().T
        positions = fractions * 1.02 ** (
            index - (len(legend) - 1) / 2
        )  # Offset, so that intervals do not overlap.
        axes.vlines(positions, low, high, color=style["color"], linewidth=0.8)
        axes.plot(positions, auc, **style)
    ticks = macro["fraction", "patients"].unique(maintain_order=True)
    axes.set_xscale("log", base=2)
    axes.set_xticks(ticks["fraction"], [f"{count:,}" for count in ticks["patients"]])
    axes.set(xlabel="Training patients (rounded, log scale)", ylabel=f"Test {get_main_metric_name(results)}")
    axes.grid(axis="y")
    return figure
