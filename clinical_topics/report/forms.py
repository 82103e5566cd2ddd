"""Write a form: a table for a person to fill in with a spreadsheet. No cell is evaluated as a formula."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

import polars as pl
from xlsxwriter import Workbook
from xlsxwriter.utility import xl_range

from clinical_topics.report.export import write_csv

FORM_SUFFIXES = (".xlsx", ".csv")
_MAX_COLUMN_WIDTH = 70  # In characters.
_MIN_TEXT_INPUT_WIDTH = 22
_CREATION_TIME = datetime(2000, 1, 1)  # Fixed, so that equal content gives equal bytes.


def write_form(
    table: pl.DataFrame,
    path: Path,
    inputs: Mapping[str, Sequence[str | int] | slice],
    instructions: Sequence[str],
) -> None:
    """Write `table` in the format of the suffix of `path`.

    A workbook has `instructions` above the header, and shades the columns in `inputs`, each of which lists
    its allowed values, or none for free text. A slice allows the row's own cells in those columns.
    """
    if path.suffix.lower() == ".csv":
        write_csv(table, path, include_bom=True)  # Excel needs the byte-order mark to decode UTF-8.
        return
    with Workbook(path, {"strings_to_formulas": False, "strings_to_urls": False}) as workbook:
        workbook.set_properties({"created": _CREATION_TIME})
        sheet = workbook.add_worksheet("Topics")
        sheet.write_column(0, 0, instructions)
        header_row = len(instructions) + 1
        last_row = header_row + len(table)
        sheet.write_row(header_row, 0, table.columns, workbook.add_format({"bold": True, "bottom": 1}))
        for index, column in enumerate(table.get_columns()):
            style = {"text_wrap": True, "valign": "top", "align": "left"}
            if column.name in inputs:
                style |= {"bg_color": "#fff8dc", "border": 1, "border_color": "#dde2e7"}
            if choices := inputs.get(column.name):
                source: str | list[str | int]
                if isinstance(choices, slice):
                    source = f"={xl_range(header_row + 1, choices.start, header_row + 1, choices.stop - 1)}"
                else:
                    source = list(choices)
                validation = {"validate": "list", "source": source}
                sheet.data_validation(header_row + 1, index, last_row, index, validation)
            elif column.dtype == pl.String:
                style["num_format"] = "@"  # Text, or a typed "3-4" would become a date.
            sheet.write_column(header_row + 1, index, column.to_list(), workbook.add_format(style))
            min_width = _MIN_TEXT_INPUT_WIDTH if isinstance(choices, slice) else 0
            width = max(len(str(cell)) for cell in [column.name, *column.drop_nulls()])
            sheet.set_column(index, index, min(max(width, min_width) + 4, _MAX_COLUMN_WIDTH))
        sheet.freeze_panes(header_row + 1, 0)
        sheet.autofilter(header_row, 0, last_row, table.width - 1)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
