"""Render a study's results as an offline page, tables and figures. They contain aggregates only."""

from clinical_topics.report.study_report import StudyReport
from clinical_topics.report.summary import format_conclusion, format_macro_table, list_warnings
from clinical_topics.report.write import write_report

__all__ = ["StudyReport", "format_conclusion", "format_macro_table", "list_warnings", "write_report"]
