"""Figure parts that several sections share: model styles, the legend, pagination and the forest plot."""

import math
import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from matplotlib.lines import Line2D

from clinical_topics.plotting import (
    BACKGROUND_COLOR,
    MUTED_COLOR,
    NOTICE_COLOR,
    SYNTHETIC_NOTICE,
    NotebookFigure,
    use_figure_style,
    wrap_label,
)
from clinical_topics.report.phrases import explain_title_symbols, format_reference_title
from clinical_topics.study import Study

PAGE_WIDTH_INCHES = 7.2  # Two columns of a journal.

_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#222222", "#E69F00", "#56B4E9")  # Okabe and Ito
_MARKERS = "osD^vPX<>*hp"  # Markers and dashes distinguish the models without color.
_DASHES = ("-", (0, (4, 1.2)), (0, (1.2, 1)), (0, (4, 1, 1, 1)))
_MAX_FOREST_ROWS = 26
_MAX_FOREST_MARKERS = 130

LineStyle = dict[str, Any]  # Keyword arguments of Line2D.


def get_model_style(index: int) -> LineStyle:
    """Return the style of the study's model at `index`, which is the same in every figure."""
    return {
        "color": _COLORS[index % len(_COLORS)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "markersize": 3.5,
        "linestyle": _DASHES[index % len(_DASHES)],
        "linewidth": 1.1,
    }


def create_figure(
    width: float, height: float, legend: list[tuple[str, LineStyle]], synthetic: bool
) -> NotebookFigure:
    """Create a figure with `width` by `height` inches free below its legend and any synthetic-data notice."""
    names = [wrap_label(name, 48, 1) for name, _ in legend]
    entry_width = 0.55 + 0.065 * max(map(len, names))
    column_count = max(1, int(width / entry_width))
    legend_height = 0.1 + 0.2 * (math.ceil(len(names) / column_count) + synthetic)
    figure = NotebookFigure(figsize=(width, height + legend_height), layout="constrained")
    figure.legend(
        [Line2D([], [], **style) for _, style in legend],
        names,
        loc="outside upper center",
        ncols=column_count,
        columnspacing=1.2,
        title=SYNTHETIC_NOTICE if synthetic else None,
        title_fontsize=8,
    ).get_title().set_color(NOTICE_COLOR)
    return figure


def split_into_pages(item_count: int, max_page_size: int) -> list[slice]:
    """Divide `item_count` items evenly among the fewest pages."""
    page_size = math.ceil(item_count / math.ceil(item_count / max_page_size))
    return [slice(start, start + page_size) for start in range(0, item_count, page_size)]


def wrap_title(title: str, width: int, max_lines: int) -> str:
    """Wrap `title` and truncate it to `max_lines`, keeping its footnote symbols."""
    label = title.rstrip(" †§")
    return wrap_label(label, width, max_lines) + title[len(label) :]


def plan_forest_pages(
    study: Study, auc: pl.DataFrame, titles: Sequence[str]
) -> list[Callable[[], NotebookFigure]]:
    """Return the calls of `draw_forest` that divide its rows among pages."""
    if not titles:
        return []
    page_size = min(_MAX_FOREST_ROWS, max(1, _MAX_FOREST_MARKERS // auc["model"].n_unique()))
    return [
        partial(draw_forest, study, auc, titles, page) for page in split_into_pages(len(titles), page_size)
    ]


@use_figure_style()
def draw_forest(
    study: Study, auc: pl.DataFrame, titles: Sequence[str], page: slice = slice(None)
) -> NotebookFigure:
    """Draw the rows in `page` of a forest plot. For each model, `auc` has one row per entry of `titles`."""
    titles = titles[page]
    tables = auc.partition_by("model")
    estimates = np.array([table["auc", "low", "high"][page].to_numpy().T for table in tables], float)
    legend: list[tuple[str, LineStyle]] = []
    for index, name in enumerate(table["model"][0] for table in tables):
        style = get_model_style(index) | {"linestyle": ""}
        if name in study.reference_models:
            name = format_reference_title(name)
            style |= {"color": "#7d8791", "markerfacecolor": "white"}
        legend.append((name, style))
    rows = np.arange(len(titles))
    tick_labels = [wrap_title(title, 44, 4) for title in titles]
    line_count = max(len(text.splitlines()) for text in tick_labels)
    row_height = max(0.34, 0.15 * line_count, 0.1 + 0.065 * len(tables)) * (2 if len(rows) < 4 else 1)
    footnotes = [
        line for footnote in explain_title_symbols(study, titles) for line in textwrap.wrap(footnote, 125)
    ]
    height = len(rows) * row_height + 0.7 + 0.15 * len(footnotes)
    figure = create_figure(PAGE_WIDTH_INCHES, height, legend, study.source.synthetic)
    if footnotes:
        figure.supxlabel("\n".join(footnotes), x=0.01, ha="left", fontsize=8, color=MUTED_COLOR)
    axes = figure.subplots()
    for index, ((_, style), (value, low, high)) in enumerate(zip(legend, estimates, strict=True)):
        y = rows + 0.8 * ((index + 0.5) / len(tables) - 0.5)
        axes.hlines(y, low, high, color=style["color"], linewidth=1)
        axes.plot(value, y, clip_on=False, in_layout=False, **style)
    for row in np.flatnonzero(np.isnan(estimates[:, 0]).all(axis=0)):
        axes.text(0.51, float(row), "too few events", color=MUTED_COLOR, va="center")
    for row in rows[::2]:
        axes.axhspan(row - 0.5, row + 0.5, color=BACKGROUND_COLOR, linewidth=0, zorder=0)
    axes.set_yticks(rows, tick_labels)
    axes.set(xlim=(np.nanmin(estimates, initial=0.5) - 0.02, 1.005), ylim=(len(rows) - 0.5, -0.5))
    axes.set_xlabel("Test-set AUC with 95% CI (0.5 is chance)")
    axes.spines["left"].set_visible(False)
    axes.tick_params(left=False, labeltop=len(rows) > 8)
    axes.grid(axis="x")
    axes.axvline(0.5, color=MUTED_COLOR, linewidth=0.8, linestyle="--")
    return figure
