"""Row-level Parquet files that are written one batch at a time."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import polars as pl
from pyarrow import ArrowException
from pyarrow.parquet import ParquetWriter, read_schema

from clinical_topics.errors import InputError
from clinical_topics.storage.atomic import stage_file

_WRITER_METADATA = {b"written_by": b"clinical-topics"}


@contextmanager
def open_parquet_output(
    path: Path,
    input_paths: Iterable[Path] = (),
    get_footer: Callable[[], dict[str, str]] = dict,
    **writer_options: Any,
) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Yield a function that appends rows to `path`. The file appears only if the block succeeds.

    `path` may replace an earlier output, but not one of `input_paths` or any other file. `get_footer` is
    called after the block, and returns key-value metadata for the Parquet footer.
    """
    if path.suffix.lower() != ".parquet":
        raise InputError(f"The table is written as Parquet. End --out with .parquet, not '{path.name}'.")
    if path.exists() and any(path.resolve().is_relative_to(each.resolve()) for each in input_paths):
        raise InputError(f"Writing {path} would replace an input. Choose another --out.")
    if path.is_file() and not _has_writer_metadata(path):
        raise InputError(f"{path} exists and is not a table that this tool wrote. Choose another --out.")
    writers: list[ParquetWriter] = []
    with stage_file(path) as staged_path, ExitStack() as stack:

        def write_batch(rows: pl.DataFrame) -> None:
            table = rows.to_arrow().replace_schema_metadata(_WRITER_METADATA)
            if not writers:
                staged_path.touch(mode=0o600)  # Each row describes one patient.
                writers.append(
                    stack.enter_context(ParquetWriter(staged_path, table.schema, **writer_options))
                )
            writers[0].write_table(table)

        yield write_batch
        for writer in writers:
            writer.add_key_value_metadata(get_footer())


def _has_writer_metadata(path: Path) -> bool:
    try:
        return _WRITER_METADATA.items() <= (read_schema(path).metadata or {}).items()
    except ArrowException:
        return False
