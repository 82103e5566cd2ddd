"""The report's sections. To add one, write a `build_section` function and list it in `SECTION_BUILDERS`."""

from collections.abc import Callable, Sequence

from clinical_topics.report.section import Plot, Section
from clinical_topics.report.sections import (
    auc,
    audit,
    comparisons,
    curves,
    learning_curve,
    methods,
    operating_points,
    performance,
    population,
    published,
    reference_models,
    sites,
    subgroups,
    topics,
    tripod,
)
from clinical_topics.report.table import Table
from clinical_topics.study import Results

# In the order of the page. A builder returns None if its section does not apply to the study.
SECTION_BUILDERS: list[Callable[[Results], Section | None]] = [
    auc.build_section,
    sites.build_section,
    operating_points.build_section,
    performance.build_section,
    curves.build_section,
    comparisons.build_section,
    reference_models.build_section,
    published.build_section,
    population.build_section,
    subgroups.build_section,
    learning_curve.build_section,
    audit.build_section,
    topics.build_section,
    methods.build_section,
    tripod.build_section,
]


def build_sections(results: Results) -> list[Section]:
    """Build the sections that apply to `results`. No builder sees the seed counts of a rare label."""
    results = results.suppress_seed_counts()
    return [section for build_section in SECTION_BUILDERS if (section := build_section(results))]


def collect_tables(sections: Sequence[Section]) -> dict[str, Table]:
    return {name: table for section in sections for name, table in section.tables.items()}


def collect_plots(sections: Sequence[Section]) -> dict[str, Plot]:
    return {name: plot for section in sections for name, plot in section.plots.items()}
