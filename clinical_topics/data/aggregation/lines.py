"""Reassemble notes that a database exported as numbered chunks, one per row."""

import re
from typing import NoReturn

import polars as pl

from clinical_topics.data.aggregation.concatenation import concatenate_texts
from clinical_topics.data.options import TextOptions
from clinical_topics.data.parsing.cells import get_first_row_number, normalize_values, parse_keys
from clinical_topics.data.parsing.columns import find_column, find_index_columns, normalize_column_name
from clinical_topics.data.sources.tables import Table, read_columns
from clinical_topics.errors import InputError

_SEPARATORS = {"none": "", "space": " ", "newline": "\n"}
_LINE_NAME = re.compile(
    r"(note|text|notetext)?(line|chunk|segment|part|seq|sequence)(no|nr|nbr|num|number|id|index)?"
)


def reject_named_line_column(table: Table, id_column: str | None) -> None:
    """Reject a table with a column of integers that is named like a chunk number."""
    for name in table.columns:
        has_line_name = name != id_column and _LINE_NAME.fullmatch(normalize_column_name(name))
        if has_line_name and is_counter_column(read_columns(table, [name]).to_series()):
            _require_line_option(name, table.name)


def is_counter_column(column: pl.Series) -> bool:
    """Return whether `column` holds integers that count from 0 or 1, and are not row numbers."""
    numbers = _parse_line_numbers(column).drop_nulls()
    return numbers.min() in (0, 1) and numbers.n_unique() > 1 and not (numbers.diff() > 0).all()


def reject_tied_line_column(cells: pl.DataFrame, notes: pl.DataFrame, table_name: str) -> None:
    """Reject a column, whatever its name, that counts from 1 among the `notes` of each `unit` and `time`."""
    if not notes["unit", "time"].drop_nulls().is_duplicated().any():
        return
    line = pl.col("line")
    for column in cells.select(pl.selectors.string() | pl.selectors.numeric()):
        numbers = _parse_line_numbers(column)
        if numbers.has_nulls() or numbers.min() != 1 or numbers.max() == 1 or numbers.is_unique().all():
            continue
        is_counter = (line.min() == 1) & (line.max() == line.n_unique())
        if notes.with_columns(line=numbers).group_by("unit", "time").agg(is_counter)["line"].all():
            _require_line_option(column.name, table_name)


def _require_line_option(column: str, table_name: str) -> NoReturn:
    raise InputError(
        f"Column '{column}' of {table_name} appears to number the chunks of a note. Pass --line {column} to "
        "join them in that order, or --line none if each row is a whole note."
    )


def _parse_line_numbers(column: pl.Series) -> pl.Series:
    return normalize_values(column).cast(pl.Int64, strict=False)


def join_lines(
    table: Table, id_column: str | None, version_column: str | None, text_column: str, options: TextOptions
) -> Table:
    """Return one row per note, with its chunks joined in the numeric order of the column `options.line`.

    A note's rows share `id_column` and any `version_column`, or without an id every other column.
    """
    separator = options.line_separator or "none"
    if separator not in _SEPARATORS:
        raise InputError(f"--line-separator is one of {', '.join(_SEPARATORS)}, not '{separator}'.")
    line_column = find_column(table.columns, "line", options.line, table.name)
    if line_column is None or line_column in (id_column, version_column, text_column):
        raise InputError(
            f"Column '{options.line}' holds the notes or their ids, so it cannot also be --line."
        )
    cells = read_columns(table, [name for name in table.columns if name != text_column])
    other_columns = cells.drop(line_column, *find_index_columns(table.columns), strict=False).columns
    if not other_columns:
        raise InputError(f"--line needs a column that identifies each note, and {table.name} has none.")
    key_columns = [parse_keys(cells[name]) for name in (id_column, version_column) if name]
    keys = pl.DataFrame(key_columns) if id_column else cells[other_columns]
    plan = pl.DataFrame({"key": keys.to_struct(), "line": _parse_line_numbers(cells[line_column])})
    plan = plan.with_columns(row=pl.int_range(pl.len()))
    # An outer join gives a note without text a single row, with no line number.
    is_unnumbered = normalize_values(cells[line_column]).is_null() & plan["key"].is_unique()
    plan = plan.with_columns(
        pl.when(is_unnumbered)
        .then(pl.col("line").min().clip(0, 1).fill_null(1))
        .otherwise("line")
        .alias("line")
    )
    unit_index = pl.col("row").min().over("key").rank("dense").cast(pl.Int64) - 1
    plan = plan.select("line", "row", unit=unit_index)
    _check_line_numbers(plan, line_column, table.name)
    values = _merge_values(cells[other_columns], plan["unit"], table.name)
    return concatenate_texts(table, text_column, values, plan.sort("unit", "line"), _SEPARATORS[separator])


def _check_line_numbers(plan: pl.DataFrame, line_column: str, table_name: str) -> None:
    """Require each note's lines to count up from 1, or from 0 throughout the file."""
    line = pl.col("line")
    violations = {
        "is not an integer. Number each note's chunks from 1": line.is_null(),
        "repeats within its note. Remove duplicate rows, or if notes have several versions, pass --version "
        "with their column, such as NOTE_CSN_ID": ~line.is_first_distinct().over("unit"),
        "comes after a missing line of its note. Export every line, or pass --id with the column that a "
        "note's rows share": line != line.rank().over("unit") - 1 + line.min().clip(0, 1),
    }
    for description, condition in violations.items():
        if (is_invalid := plan.select(condition).to_series()).any():
            raise InputError(
                f"The line number in row {get_first_row_number(is_invalid)} of {table_name}, column "
                f"'{line_column}', {description}."
            )


def _merge_values(cells: pl.DataFrame, units: pl.Series, table_name: str) -> pl.DataFrame:
    """Return each note's value of each column. Its non-blank rows must agree."""
    columns = []
    for column in cells:
        keys = normalize_values(column) if column.dtype == pl.String else column
        rows = pl.DataFrame({"value": column, "key": keys, "unit": units})
        conflicts = pl.col("key") != pl.col("key").first(ignore_nulls=True).over("unit")
        is_conflict = rows.select(conflicts).to_series()
        if is_conflict.any() and keys.is_unique().all():
            continue  # It identifies the chunk, not the note.
        if is_conflict.any():
            raise InputError(
                f"Row {get_first_row_number(is_conflict)} of {table_name} differs in column '{column.name}' "
                "from another line of its note. Correct it, or pass --id with the note's id column."
            )
        rows = rows.sort("unit", pl.col("key").is_null(), maintain_order=True)
        columns.append(rows.unique("unit", keep="first", maintain_order=True)["value"].alias(column.name))
    return pl.DataFrame(columns)
