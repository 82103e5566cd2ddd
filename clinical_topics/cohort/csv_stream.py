"""Expose a CSV file to DuckDB as an Arrow stream of text columns.

DuckDB's parallel reader rejects multi-line notes. Its serial reader retains every value that contains a quote
until the scan ends, which takes gigabytes for MIMIC's notes.
"""

import io
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
from pyarrow import csv

MAX_ROW_MB = 4
_BLOCK_MARGIN_BYTES = 1024


class CsvStream:
    """The `selected_columns` of a file with this `header`. Each scan calls `open_file` again.

    If `is_athena`, the file is an OMOP vocabulary from Athena, which is tab-delimited and has no quoting.
    """

    def __init__(
        self,
        open_file: Callable[[], Any],
        header: list[str],
        selected_columns: list[str],
        *,
        is_athena: bool = False,
    ) -> None:
        self._open_file = open_file
        self._header = header
        self._dialect = {"delimiter": "\t", "quote_char": False} if is_athena else {}
        self._schema = pa.schema(dict.fromkeys(selected_columns, pa.string()))

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._read_batches()).__arrow_c_stream__()

    def _read_batches(self) -> Iterator[pa.RecordBatch]:
        read_options = csv.ReadOptions(
            column_names=self._header,
            skip_rows_after_names=1,
            block_size=MAX_ROW_MB * 2**20 + _BLOCK_MARGIN_BYTES,
            use_threads=False,  # The threaded reader omits row numbers from its errors.
        )
        convert_options = csv.ConvertOptions(
            include_columns=self._schema.names,
            column_types=self._schema,
            null_values=["", "NA", "NULL", r"\N"],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        )
        parse_options = csv.ParseOptions(newlines_in_values=True, **self._dialect)
        with _BlockReader(self._open_file()) as file:
            yield from csv.open_csv(file, read_options, parse_options, convert_options)


class _BlockReader(io.BufferedReader):
    """Extend a block that ends in CR, because Arrow would drop the following LF even inside a note."""

    def read(self, size: Any = _BLOCK_MARGIN_BYTES + 1) -> bytes:
        block = super().read(size - _BLOCK_MARGIN_BYTES)
        while block.endswith(b"\r") and len(block) < size and (next_byte := super().read(1)):
            block += next_byte
        return block
