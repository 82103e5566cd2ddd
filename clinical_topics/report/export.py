"""Write tables and figures, and render HTML. No format interprets a label, model name or word as code."""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.typing import NDArray

from clinical_topics import __version__
from clinical_topics.plotting import SYNTHETIC_NOTICE, use_figure_style
from clinical_topics.privacy import MIN_PATIENTS
from clinical_topics.report.latex import to_latex
from clinical_topics.report.table import MUTED_CELLS, Table

_FORMULA_PREFIX = r"^(\s*[=+\-@]|[\t\r])"
_TEMPLATE_DIRECTORIES = ("templates", "comparison/templates", "explorer/templates", "review/templates")
_CONSTANTS = {
    "SYNTHETIC_NOTICE": SYNTHETIC_NOTICE,
    "MIN_PATIENTS": MIN_PATIENTS,
    "MUTED_CELLS": MUTED_CELLS,
    "version": __version__,
}


def render_template(name: str, /, **context: Any) -> str:
    """Render the template `name`, escaping every value of `context`."""
    return _get_environment().get_template(name).render(_CONSTANTS | context)


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(__package__, path) for path in _TEMPLATE_DIRECTORIES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["format_count"] = "{:,}".format
    environment.filters["format_points"] = _format_points
    environment.filters["hash_script"] = _hash_script
    return environment


def _format_points(points: NDArray) -> str:
    """Format `points` (count, 2) for the attribute of an SVG polyline or polygon."""
    return " ".join(f"{x:g},{y:g}" for x, y in points.tolist())


def _hash_script(script: str) -> str:
    """Return the Content Security Policy source that allows this inline `script`."""
    return "sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def write_table(table: Table, stem: Path, notice: str = "") -> None:
    """Write `stem`.csv and `stem`.tex. `notice` is appended to the LaTeX footnote."""
    stem.parent.mkdir(exist_ok=True)
    write_csv(table.data, stem.with_suffix(".csv"))
    if table.has_latex_file:
        stem.with_suffix(".tex").write_text(to_latex(table, notice), encoding="utf-8")


def write_csv(table: pl.DataFrame, path: Path, *, include_bom: bool = False) -> None:
    """Write `table`, with an apostrophe before any text that a spreadsheet would evaluate as a formula."""
    escaped = table.with_columns(pl.col(pl.String).str.replace(_FORMULA_PREFIX, "'${1}"))
    escaped.rename(lambda name: re.sub(_FORMULA_PREFIX, r"'\1", name)).write_csv(
        path, include_bom=include_bom
    )


@use_figure_style()
def write_figure(figure: Figure, stem: Path) -> str:
    """Write `figure` reproducibly as `stem`.svg and `stem`.pdf, and return the SVG as a data URL."""
    for text in figure.findobj(Text):
        text.set_fontfeatures(["-liga"])  # Ligatures make a PDF embed the font twice, which is slow.
    if layout_engine := figure.get_layout_engine():  # Otherwise each savefig call repeats the layout.
        layout_engine.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(stem.with_suffix(".svg"), metadata={"Date": None, "Creator": None})
    figure.savefig(stem.with_suffix(".pdf"), metadata={"CreationDate": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(stem.with_suffix(".svg").read_bytes()).decode()
