"""Read an Excel workbook."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from clinical_topics.data.parsing.columns import match_columns
from clinical_topics.data.sources.files import translate_read_errors
from clinical_topics.data.sources.tables import Table
from clinical_topics.data.sources.text_rows import (
    HEADER_SEARCH_ROWS,
    build_text_table,
    find_header_index,
    make_row_filter,
)
from clinical_topics.errors import InputError


def open_workbook(path: Path, key_names: Sequence[str]) -> Table:
    """Load the sheet that has a column in `key_names`, or else the first sheet."""
    import fastexcel

    with translate_read_errors(path, fastexcel.FastExcelError):
        workbook = fastexcel.read_excel(path)
        sheets = {name: _read_sheet(workbook, name) for name in workbook.sheet_names}
    candidates = [
        name
        for name, rows in sheets.items()
        if any(match_columns(row, key_names) for row in rows[:HEADER_SEARCH_ROWS])
    ]
    if len(candidates) > 1:
        raise InputError(
            f"Sheets '{candidates[0]}' and '{candidates[1]}' of {path.name} both have the column "
            f"'{key_names[0]}'. Put the rows to use on one sheet, in a separate workbook."
        )
    rows = sheets[(candidates or workbook.sheet_names)[0]]
    header, *body = rows[find_header_index(path, rows[:HEADER_SEARCH_ROWS], key_names) :]
    return build_text_table(path, header, lambda: filter(make_row_filter(path, header), body))


def _read_sheet(workbook: Any, name: str) -> list[tuple[str, ...]]:
    """Read cells as text. Excel rounds numbers to 15 digits, so longer ones become 1.2e+17: an invalid id."""
    cells = workbook.load_sheet(name, header_row=None, dtypes="string").to_polars().fill_null("")
    for column in cells.get_columns():
        if (is_long := column.str.contains(r"^\d{16,}$")).any():
            # Read as Booleans, text cells are null and numeric cells are not.
            flags = workbook.load_sheet(name, header_row=None, dtypes="boolean").to_polars()[column.name]
            indices = (is_long & flags.is_not_null()).arg_true()
            numbers = [f"{float(cell):.14e}" for cell in column[indices]]
            cells = cells.with_columns(column.scatter(indices, numbers))
    return cells.rows()
