"""Render a comparison of topic models as an offline page, tables and a plot. None quotes a note."""

from clinical_topics.report.comparison.tables import format_main_table, list_warnings
from clinical_topics.report.comparison.write import write_comparison

__all__ = ["format_main_table", "list_warnings", "write_comparison"]
