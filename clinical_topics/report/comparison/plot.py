"""Plot a comparison, with one panel per metric and one row per model."""

import math

import polars as pl
from matplotlib.figure import Figure

from clinical_topics.plotting import (
    BACKGROUND_COLOR,
    MUTED_COLOR,
    SYNTHETIC_NOTICE,
    NotebookFigure,
    use_figure_style,
    wrap_label,
)
from clinical_topics.report.comparison.tables import HEADINGS
from clinical_topics.report.figures import get_model_style
from clinical_topics.study.topic_quality.comparison import PERPLEXITY_METRICS, Comparison

_MINIMIZED_METRICS = (*PERPLEXITY_METRICS, "fit_seconds")
_MAXIMIZED_METRICS = ("c_v", "npmi", "diversity", "quality", "parent_coherence", "stability")
_COLUMN_COUNT = 3


@use_figure_style()
def draw_comparison(comparison: Comparison) -> Figure:
    """Draw each model's mean and per-seed values of each metric."""
    titles = [
        wrap_label(spec.title, 36, 1)
        for spec in comparison.plan.model_specs.values()
        if not spec.is_reference
    ]
    means = comparison.table[: len(titles)]
    reference_means = comparison.table[len(titles) :]
    styles = {name: get_model_style(index) for index, name in enumerate(dict.fromkeys(means["model"]))}
    metrics = [metric for metric in _MINIMIZED_METRICS + _MAXIMIZED_METRICS if means[metric].count()]
    row_count = math.ceil(len(metrics) / _COLUMN_COUNT)
    figure = NotebookFigure(figsize=(9, 0.5 + row_count * (0.8 + 0.22 * len(titles))), layout="constrained")
    panels = figure.subplots(row_count, _COLUMN_COUNT, sharey=True, squeeze=False).ravel()
    for axes in panels[len(metrics) :]:
        axes.remove()

    for axes, metric in zip(panels, metrics, strict=False):
        for y, row in enumerate(means.to_dicts()):
            if y % 2 == 0:
                axes.axhspan(y - 0.5, y + 0.5, color=BACKGROUND_COLOR, linewidth=0, zorder=0)
            if row[metric] is None:
                continue
            style = styles[row["model"]]
            seed_rows = comparison.by_seed.filter(model=row["model"], size=row["size"])
            values = seed_rows.get_column(metric, default=pl.Series()).to_list()
            axes.plot(values, [y] * len(values), "|-", color=style["color"], linewidth=0.7, markersize=8)
            axes.plot(row[metric], y, style["marker"], color=style["color"], markersize=5)
        for value in reference_means[metric].drop_nulls():
            axes.axvline(value, color=MUTED_COLOR, linewidth=0.8, linestyle="--")
        x_label = "lower is better" if metric in _MINIMIZED_METRICS else "higher is better"
        if metric in PERPLEXITY_METRICS:
            x_label += "; dashed: unigram"
        axes.set_title(HEADINGS[metric][0], loc="left", size=9, weight="bold")
        axes.set_xlabel(x_label, color=MUTED_COLOR, size=7.5)
        axes.locator_params(axis="x", nbins=4)
        axes.ticklabel_format(axis="x", useOffset=False, style="plain")
        axes.tick_params(left=False)
        axes.grid(axis="x")
        axes.spines["left"].set_visible(False)
        if metric == "fit_seconds":
            axes.set_xlim(left=0)
    panels[0].set_yticks(range(len(titles)), titles)
    panels[0].set_ylim(len(titles) - 0.5, -0.5)
    figure.supxlabel("A marker is the mean, and each tick a seed.", color=MUTED_COLOR, size=8)
    if comparison.plan.source.synthetic:
        figure.suptitle(SYNTHETIC_NOTICE, size=9)
    return figure
