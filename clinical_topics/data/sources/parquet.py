"""Stream a Parquet file with Arrow's reader, which holds one page at a time whatever the row group size."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from clinical_topics.data.sources.files import translate_read_errors
from clinical_topics.data.sources.tables import Table, sanitize_header

PARQUET_SUFFIXES = (".parquet", ".pq")


def open_parquet(path: Path) -> Table:
    """Open a Parquet file, with any named pandas index as a column."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with translate_read_errors(path, pa.ArrowException), pq.ParquetFile(path) as file:
        schema = file.schema_arrow
        row_count = file.metadata.num_rows
    # pandas stores a RangeIndex in the metadata, not as a column.
    range_indexes = {
        str(index["name"]): ids
        for index in (schema.pandas_metadata or {}).get("index_columns", [])
        if isinstance(index, dict) and index["name"] not in (None, *schema.names)
        if len(ids := range(index["start"], index["stop"], index["step"])) == row_count
    }
    header = [*schema.names, *range_indexes]
    stored_names = dict(zip(sanitize_header(header, path.name), header, strict=True))

    def iter_batches(columns: list[str], batch_size: int) -> Iterator[pl.DataFrame]:
        stored_columns = [stored_names[name] for name in columns if stored_names[name] not in range_indexes]
        offset = 0
        with (
            translate_read_errors(path, pa.ArrowException, pl.exceptions.PolarsError),
            pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file,
        ):
            for batch in file.iter_batches(batch_size, columns=stored_columns, use_threads=False):
                for name, ids in range_indexes.items():
                    batch = batch.append_column(name, pa.array(ids[offset : offset + len(batch)]))
                offset += len(batch)
                # Convert by column: in a batch converted whole, the ids would keep the texts in memory.
                yield pl.DataFrame([pl.Series(name, batch[stored_names[name]]) for name in columns])

    return Table(path.name, list(stored_names), iter_batches)
