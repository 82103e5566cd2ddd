"""Read CSV and other delimited text.

Python's parser is used because it is strict: faster ones pad short rows or join two rows at a stray quote.
"""

import csv
import importlib.util
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from types import ModuleType

from clinical_topics.data.parsing.cells import MAX_DOCUMENT_BYTES
from clinical_topics.data.parsing.columns import match_columns
from clinical_topics.data.sources.files import open_text
from clinical_topics.data.sources.tables import Table
from clinical_topics.data.sources.text_rows import (
    HEADER_SEARCH_ROWS,
    build_text_table,
    find_header_index,
    make_row_filter,
)
from clinical_topics.errors import InputError


@cache
def _load_csv_parser() -> ModuleType:
    """Load a separate instance of the module behind `csv.reader`, with a field size limit that fits a note.

    The limit is per-module state (PEP 489), so `csv.field_size_limit()` stays as the caller set it.
    """
    spec = importlib.util.find_spec(csv.reader.__module__)
    assert spec and spec.loader
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(MAX_DOCUMENT_BYTES)
    return parser


def open_delimited(path: Path, key_names: Sequence[str], encoding: str | None) -> Table:
    """Open a file whose cells are separated by commas, semicolons, tabs or vertical bars."""
    parser = _load_csv_parser()
    with open_text(path, encoding) as file:
        lines = [line[:100_000] for line in islice(file, HEADER_SEARCH_ROWS)]

    def split_line(line: str, reference_line: str) -> list[str]:
        return next(parser.reader([line], delimiter=_detect_delimiter(reference_line, path)))

    # A title may contain a comma or a semicolon, so it is split at the header's delimiter.
    header_line = next((line for line in lines if match_columns(split_line(line, line), key_names)), None)
    header_index = find_header_index(
        path, [split_line(line, header_line or line) for line in lines], key_names
    )
    delimiter = _detect_delimiter(lines[header_index], path)
    header_reader = parser.reader(lines[header_index:], delimiter=delimiter)
    header = next(header_reader)
    skipped_line_count = header_index + header_reader.line_num

    def iter_rows() -> Iterator[Sequence[str]]:
        is_data = make_row_filter(path, header)
        with open_text(path, encoding) as file:
            reader = parser.reader(islice(file, skipped_line_count, None), delimiter=delimiter, strict=True)
            line_number = skipped_line_count + 1
            try:
                for cells in reader:
                    row = cells or [""]
                    if is_data(row):
                        if len(row) != len(header):
                            raise InputError(
                                f"Line {line_number} of {path.name} has {len(row)} cell(s), and the header "
                                f"has {len(header)}. Give every row all its cells, and put double quotes "
                                f"around any that contains {delimiter!r} or a line break."
                            )
                        if _contains_merged_rows(row, delimiter):
                            raise InputError(
                                f"A double quote on line {line_number} of {path.name} joins several rows "
                                "into one. Save the table as Parquet, or as CSV with every note quoted."
                            )
                        yield row
                    line_number = skipped_line_count + 1 + reader.line_num
            except parser.Error as error:
                if "field limit" in str(error):
                    raise InputError(
                        f"A cell at line {line_number} of {path.name} is over the limit of "
                        f"{MAX_DOCUMENT_BYTES // 10**6} MB. Check that it is one note, with a closing quote."
                    ) from None
                raise InputError(
                    f"The row at line {line_number} of {path.name} has a stray or unclosed double quote, or "
                    'the file is truncated. Inside a quoted cell, write each quote twice ("").'
                ) from None

    return replace(build_text_table(path, header, iter_rows), is_semicolon_delimited=delimiter == ";")


def _detect_delimiter(line: str, path: Path) -> str:
    default = "\t" if {".tsv", ".txt"} & {suffix.lower() for suffix in path.suffixes} else ","
    sniffer = csv.Sniffer()
    sniffer.preferred = [default, "\t", ";", "|", ","]
    try:
        return sniffer.sniff(line[:2000], delimiters=",;\t|").delimiter
    except csv.Error:  # The table has one column.
        return default


def _contains_merged_rows(row: Sequence[str], delimiter: str) -> bool:
    """Return whether each line of `row` could be a row, as when an unquoted file has stray quotes."""
    is_common_in_prose = delimiter in ",;"  # Each line must then also start with a numeric id.
    if len(row) < 2 or (is_common_in_prose and not row[0].isdigit()):
        return False
    text = delimiter.join(row)
    line_count = text.count("\n") + 1
    if line_count == 1 or text.count(delimiter) != line_count * (
        len(row) - 1
    ):  # Rules out most rows quickly.
        return False
    return all(
        line.count(delimiter) == len(row) - 1 and (not is_common_in_prose or re.match(r"\d+[,;]\S", line))
        for line in text.split("\n")
    )
