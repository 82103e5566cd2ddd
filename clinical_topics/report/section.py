"""The content of one report section."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from matplotlib.figure import Figure

from clinical_topics.report.table import Table


@dataclass(frozen=True)
class Plot:
    """A captioned plot. Each of `pages` draws one figure, and is called only when the plot is written."""

    caption: str
    pages: Sequence[Callable[[], Figure]]


@dataclass(frozen=True)
class Section:
    """What one module of `report.sections` adds to the report.

    Attributes
    ----------
    title, subtitle : The heading on the page.
    tables, plots : Keyed by file name without extension.
    methods : Sentences for the statistics paragraph of the methods text.
    note : A footnote, for the default template.
    template : A file in templates/sections. The default shows the formatted tables, the plots and `note`.
    context : Further values for `template`.
    is_visible : Whether the page has the section. Its files are written in either case.
    is_expanded : Whether the section is open when the page loads.
    outcome_content : By label, what the section adds to that outcome's view. None adds nothing.
    outcome_template : The file in templates/outcome that renders it. The default renders a `Table`.
    """

    title: str
    subtitle: str
    tables: dict[str, Table] = field(default_factory=dict)
    plots: dict[str, Plot] = field(default_factory=dict)
    methods: Sequence[str] = ()
    note: str = ""
    template: str = "default.html"
    context: dict[str, Any] = field(default_factory=dict)
    is_visible: bool = True
    is_expanded: bool = False
    outcome_content: dict[str, Any] = field(default_factory=dict)
    outcome_template: str = "table.html"
