"""Read a form: a table that this package wrote, and that a person filled in and saved again."""

from collections.abc import Sequence

import polars as pl

from clinical_topics.data.options import TableInput
from clinical_topics.data.parsing.columns import match_columns
from clinical_topics.data.sources.formats import open_table
from clinical_topics.data.sources.tables import read_columns
from clinical_topics.errors import InputError


def read_form(source: TableInput, column_names: Sequence[str], role: str) -> tuple[str, pl.DataFrame]:
    """Return the name of the table, and its `column_names` as one-line strings. A blank cell is null.

    The apostrophe that keeps a spreadsheet from evaluating a CSV cell is removed.
    """
    table = open_table(source, column_names[:1], role=role)
    columns = {}
    for name in column_names:
        matches = match_columns(table.columns, [name])
        if len(matches) != 1:
            raise InputError(
                f"{table.name} has {'more than one' if matches else 'no'} column '{name}', so it cannot be "
                f"read as {role}. Keep the header row as it was written."
            )
        columns[matches[0]] = name
    cells = pl.all().cast(pl.String).str.replace_all(r"[\s\p{Cc}]+", " ").str.strip_chars()
    cells = cells.str.replace(r"^'([=+\-@])", "${1}").replace("", None)
    rows = read_columns(table, list(columns)).rename(columns).select(cells)
    return table.name, rows.filter(pl.any_horizontal(pl.all().is_not_null()))
