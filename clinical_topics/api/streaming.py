"""The loop of the functions that write one output row per document."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from clinical_topics.errors import InputError

type RowCallback = Callable[[int], None]


@dataclass(frozen=True)
class OutputSummary:
    """A Parquet file that was written.

    Attributes
    ----------
    path : Path
        The file.
    document_count : int
        The number of input documents.
    empty_document_count : int
        The number of documents without a word of the model's vocabulary or, for concepts, without a mention.
    description : str
        What was written, with any limit on its use.
    """

    path: Path
    document_count: int
    empty_document_count: int
    description: str


def write_rows(
    batches: Iterable[tuple[pl.DataFrame, pl.DataFrame]],
    write: Callable[[pl.DataFrame], None],
    on_progress: RowCallback | None,
) -> tuple[int, int]:
    """Write each pair of key columns and computed columns side by side, while the next is computed.

    Returns the row count, and the count of rows with n_tokens = 0.
    """
    row_count = 0
    empty_count = 0
    with ThreadPoolExecutor(1) as executor:
        pending_write = executor.submit(lambda: None)
        for keys, columns in batches:
            if duplicates := set(keys.columns) & set(columns.columns):
                raise InputError(
                    f"The output has a column '{min(duplicates)}' of its own. Rename it in the input."
                )
            pending_write.result()
            pending_write = executor.submit(write, keys.hstack(columns))
            row_count += len(columns)
            empty_count += int((columns["n_tokens"] == 0).sum())
            if on_progress:
                on_progress(row_count)
        pending_write.result()
    return row_count, empty_count
