"""Detect discharge summaries and deleted notes by the columns that exports describe them with."""

import re

import polars as pl

from clinical_topics.data.parsing.cells import normalize_values
from clinical_topics.data.parsing.columns import normalize_column_name
from clinical_topics.note_metadata import SUMMARY_PATTERN

# Matches a text whose first line is a title such as "Cardiology Discharge Summary".
SUMMARY_TITLE_PATTERN = r"(?i)^\W*(\w+ ){0,2}(discharge|death) summary[^\w\n]*(\n|$)"
_TYPE_NAME = r"(ip)?(note|doc|document|report)?(type|title|category|class)(name|desc\w*)?|notesourcevalue"
_STATUS_NAME = r"(note|doc|document)?status(name|desc\w*)?"
_DELETED_STATUS_PATTERN = r"(?i)delet|retract|in[\W_]*error|erroneous"
_DELETION_TIME_NAME = r"(note)?delet\w*(date|time|dttm|instant|at|on)"


def find_summaries(cells: pl.DataFrame) -> pl.Series:
    """Return whether a column of types or titles marks each row of `cells` as a discharge summary."""
    return _match_cells(cells, _TYPE_NAME, f"(?i){SUMMARY_PATTERN}")


def find_deleted_notes(cells: pl.DataFrame) -> pl.Series:
    """Return whether each row of `cells` has the status of a deleted note, or a time of deletion."""
    has_status = _match_cells(cells, _STATUS_NAME, _DELETED_STATUS_PATTERN)
    return has_status | _match_cells(cells, _DELETION_TIME_NAME, r"\d")


def _match_cells(cells: pl.DataFrame, name_pattern: str, value_pattern: str) -> pl.Series:
    """Return whether each row matches `value_pattern` in a column whose name matches `name_pattern`."""
    is_match = pl.repeat(False, len(cells), eager=True)
    for column in cells:
        if re.fullmatch(name_pattern, normalize_column_name(column.name)) and not column.dtype.is_nested():
            is_match |= normalize_values(column).str.contains(value_pattern).fill_null(False)
    return is_match
