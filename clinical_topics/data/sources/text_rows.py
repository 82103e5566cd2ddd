"""Tables whose cells are text: find the header, skip rows that hold no data, and batch the rest."""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched, takewhile
from pathlib import Path

import polars as pl

from clinical_topics.data.parsing.columns import match_columns, normalize_column_name
from clinical_topics.data.sources.files import translate_read_errors
from clinical_topics.data.sources.tables import Table, sanitize_header
from clinical_topics.errors import InputError

HEADER_SEARCH_ROWS = 20


def build_text_table(
    path: Path, header: Sequence[str], iter_rows: Callable[[], Iterator[Sequence[str | None]]]
) -> Table:
    """Return a table over the rows that each call of `iter_rows` yields. An empty cell becomes null."""
    column_indices = {name: index for index, name in enumerate(sanitize_header(header, path.name))}

    def iter_batches(columns: list[str], batch_size: int) -> Iterator[pl.DataFrame]:
        indices = {name: column_indices[name] for name in columns}
        for rows in batched(iter_rows(), batch_size, strict=False):
            with translate_read_errors(path):
                cells = {name: [row[index] or None for row in rows] for name, index in indices.items()}
                yield pl.DataFrame(cells, dict.fromkeys(columns, pl.String))

    return Table(path.name, list(column_indices), iter_batches)


def find_header_index(path: Path, first_rows: Sequence[Sequence[str]], key_names: Sequence[str]) -> int:
    """Return the header's index in `first_rows`. Only empty rows and one-cell titles may precede it."""
    cell_counts = [sum(bool(cell.strip()) for cell in row) for row in first_rows]
    indices = [index for index, cell_count in enumerate(cell_counts) if cell_count]
    if not indices:
        raise InputError(f"{path.name} is empty. It needs a header row, and rows below it.")
    title_indices = list(takewhile(lambda index: cell_counts[index] == 1, indices))
    # The header is the first row with several cells, or the name of a single column.
    candidates = indices[len(title_indices) :][:1] + title_indices
    return next((index for index in candidates if match_columns(first_rows[index], key_names)), indices[0])


def make_row_filter(path: Path, header: Sequence[str]) -> Callable[[Sequence[str]], bool]:
    """Return a predicate, for one pass, that is false for empty rows, repeated headers and their underlines.

    In a table with one column, every row is data.
    """

    def normalize_cell(cell: str) -> str:
        return normalize_column_name(cell).strip('"')  # Quotes survive after a mid-file byte-order mark.

    names = list(map(normalize_cell, header))
    max_header_length = 2 * len("".join(header)) + 10
    is_after_header = True

    def is_data(row: Sequence[str]) -> bool:
        nonlocal is_after_header
        is_underline = is_after_header and all(row) and set("".join(row)) == {"-"}
        is_after_header = False
        may_be_header = sum(map(len, row)) <= max_header_length and normalize_cell(row[0]) in names
        if may_be_header and sorted(row_names := list(map(normalize_cell, row))) == sorted(names):
            if row_names != names:
                raise InputError(
                    f"{path.name} repeats its header in another order. Align its columns by name."
                )
            is_after_header = True
            return False
        return not is_underline and any(map(str.strip, row))

    return is_data if len(header) > 1 else lambda _: True
