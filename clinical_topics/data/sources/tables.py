"""The interface that every format implements: a header and a stream of rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from clinical_topics.errors import InputError

BATCH_SIZE = 10_000


@dataclass(frozen=True)
class Table:
    """A re-readable table. `iter_batches(columns, batch_size)` yields `columns` in the stored row order."""

    name: str
    columns: list[str]
    iter_batches: Callable[[list[str], int], Iterator[pl.DataFrame]]
    is_semicolon_delimited: bool = False  # Spreadsheets use semicolons where the decimal mark is a comma.

    @classmethod
    def from_frame(cls, name: str, frame: pl.DataFrame) -> Table:
        return cls(name, frame.columns, lambda columns, batch_size: frame[columns].iter_slices(batch_size))


def read_columns(table: Table, columns: list[str]) -> pl.DataFrame:
    """Read `columns` of `table` into memory."""
    if not (batches := list(table.iter_batches(columns, BATCH_SIZE))):
        raise InputError(f"{table.name} has no rows. It needs at least one below its header.")
    return pl.concat(batches)


def sanitize_header(header: Sequence[str], table_name: str) -> list[str]:
    """Return a unique, non-empty name for each column of `header`."""
    column_numbers: dict[str, int] = {}
    for number, raw_name in enumerate(header, 1):
        name = raw_name.strip() or f"column_{number}"
        if name == "*" or name[0] + name[-1] == "^$":
            name += " "  # Otherwise Polars would read the name as a pattern.
        if column_numbers.setdefault(name, number) != number:
            raise InputError(
                f"Columns {column_numbers[name]} and {number} of {table_name} have the same name. "
                "The table needs a header with a different name for each column."
            )
    return list(column_numbers)
