"""Find, read and validate a source table's CSV or Parquet file."""

import csv
import glob
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from gzip import BadGzipFile
from pathlib import Path
from typing import Any
from uuid import uuid4
from zoneinfo import available_timezones

import duckdb
import numpy as np
from isal import igzip, isal_zlib
from pyarrow import parquet

from clinical_topics.cohort.column_types import INVALID_VALUE_PREFIX, NOTE_TEXT, ColumnType
from clinical_topics.cohort.csv_stream import MAX_ROW_MB, CsvStream
from clinical_topics.cohort.database import Database, fetch_column, quote_literal
from clinical_topics.errors import InputError
from clinical_topics.storage import hash_file

ORIGINAL_FILE_HINT = "Use the original file, unmodified."
_SUFFIX_PATTERN = r"\.csv\.gz|\.csv|(?:\.snappy|\.zstd)?\.parquet"
_SHARD_PATTERN = r"[-_.]?(?:part[-_]?)?\d+(?:-of-\d+)?"
_ATHENA_HEADER = b"concept_id\t"
# Patterns of the readers' messages, which may quote a row, and the causes to report instead.
_READ_ERROR_CAUSES = {
    f"^{INVALID_VALUE_PREFIX}(.*)": r"\1",
    r"Row #(\d+): CSV conversion error": r"row \1 is not UTF-8 text",
    r"Row #(\d+): Expected \d+ columns": r"row \1 has more or fewer fields than the header",
    "straddling object": f"a row is longer than {MAX_ROW_MB} MB, possibly because a quote is not closed",
}


def find_table_files(directory: Path, subdirectories: tuple[str, ...], table: str) -> list[Path]:
    """Return the files of `table` in `directory` or its `subdirectories`, ignoring case.

    A table is one file, numbered shards such as note_001.csv, or a directory of shards.
    """
    if not directory.is_dir():
        raise InputError(f"There is no directory {directory}. Give the directory of the database's tables.")
    parents = [directory / name for name in ("", *subdirectories) if (directory / name).is_dir()]
    entries = sorted(path for parent in parents for path in parent.iterdir())
    candidates = []
    numbered_shards = []
    for path in entries:
        if not (match := re.fullmatch(rf"(?i){table}({_SHARD_PATTERN})?({_SUFFIX_PATTERN})?", path.name)):
            continue
        if path.is_dir():
            candidates.append([] if match[1] else _list_shards(path))
        elif match[2] and match[1]:
            numbered_shards.append(path)
        elif match[2]:
            candidates.append([path])
    candidates = [paths for paths in (*candidates, numbered_shards) if paths]
    if len(candidates) > 1:
        first, second = (paths[0].relative_to(directory) for paths in candidates[:2])
        raise InputError(
            f"{directory} has both {first} and {second}, which may differ. "
            "Move one of them, or give a directory of links to the files to use."
        )
    paths = candidates[0] if candidates else []
    if paths and (total := re.search(r"-of-(\d+)\.", paths[0].name)) and len(paths) < int(total[1]):
        raise InputError(f"{directory} has {len(paths)} of the {int(total[1])} shards of {table.upper()}.")
    return paths


def _list_shards(directory: Path) -> list[Path]:
    """List the table files under `directory`, without metadata such as Spark's _SUCCESS and _delta_log."""
    return sorted(
        path
        for path in directory.rglob("*")
        if path.is_file()
        and re.search(rf"(?i)(?:{_SUFFIX_PATTERN})$", path.name)
        and not any(part.startswith(("_", ".")) for part in path.relative_to(directory).parts)
    )


def read_column_names(database: Database, path: Path) -> list[str]:
    """Return the column names of the file at `path`, trimmed and in lower case."""
    with _translate_read_errors(path):
        if _is_parquet(path):
            names = fetch_column(database, f"DESCRIBE FROM {_build_parquet_scan(path)}")
        else:
            with _open_csv(path) as file:
                lines = io.TextIOWrapper(file, encoding="utf-8-sig")
                names = next(csv.reader(lines, delimiter="\t" if _is_athena(path) else ","), [])
    return [name.strip().lower() for name in names]


def read_time_zone(path: Path) -> str | None:
    """Return the zone other than UTC that the time columns of `path` declare, if it is a Parquet file."""
    if not _is_parquet(path):
        return None
    zones = {getattr(field.type, "tz", None) or "UTC" for field in parquet.read_schema(path)} - {"UTC"}
    return min((zone for zone in zones if zone in available_timezones()), default=None)


def build_typed_select(
    database: Database, path: Path, columns: dict[str, ColumnType], optional_columns: dict[str, ColumnType]
) -> str:
    """Return a SELECT of the validated columns of `path`, without empty rows, for `execute_scan`.

    Those of `optional_columns` that the file lacks are null.
    """
    header = read_column_names(database, path)
    column_names = ", ".join(f'"{name}"' for name in columns | optional_columns)
    absent_columns = {name: optional_columns[name] for name in optional_columns if name not in header}
    columns = columns | {name: optional_columns[name] for name in optional_columns if name in header}
    text_expressions = []
    for name, column_type in columns.items():
        if header.count(name) != 1:  # Never list `header`: in a file without one, it holds a note.
            problem = "appears twice in" if name in header else "is missing from"
            hint = "" if _is_parquet(path) else " Its first line must name the columns, separated by commas."
            raise InputError(f"Column {name.upper()} {problem} {path}.{hint} {ORIGINAL_FILE_HINT}")
        text = f'"{name}"::VARCHAR'
        expression = text if column_type is NOTE_TEXT else f"nullif(trim({text}), '')"
        text_expressions.append(f'{expression} AS "{name}"')
    aliases = [name if name in columns else f"unused_{index}" for index, name in enumerate(header)]
    scan = _register_scan(database, path, aliases, list(columns))
    casts = [f'{columns[name].build_cast_expression(name)} AS "{name}"' for name in columns]
    casts += [f'NULL::{absent_columns[name].sql_type} AS "{name}"' for name in absent_columns]
    is_not_empty = " OR ".join(f'"{name}" IS NOT NULL' for name in columns)
    text_rows = f"SELECT {', '.join(text_expressions)} FROM {scan}"
    return f"SELECT {column_names} FROM (SELECT {', '.join(casts)} FROM ({text_rows}) WHERE {is_not_empty})"


def check_unique_key(database: Database, table: str, key: str, path: Path) -> None:
    """Raise if two rows of `table`, which was read from `path`, have the same `key`."""
    [duplicate_count] = fetch_column(database, f"SELECT count(*) - count(DISTINCT {key}) FROM {table}")
    if duplicate_count:
        raise InputError(f"{path} repeats an id ({key}) in {duplicate_count:,} rows. {ORIGINAL_FILE_HINT}")


def execute_scan(database: Database, statement: str, path: Path) -> None:
    """Execute a `statement` that reads `path`. Its rows may be incomplete unless `verify_file` passes."""
    with _translate_read_errors(path):
        try:
            database.execute(statement)
        except duckdb.InvalidInputException:
            verify_file(path)  # If the file is damaged, report that as the root cause.
            raise


def verify_file(path: Path) -> str:
    """Run the integrity checks that a scan omits, and return the file's SHA-256.

    A scan can stop before a gzip's checksum, and reads everything after an unclosed quote as one value.
    """
    if not _is_parquet(path):
        with _translate_read_errors(path), _open_csv(path) as file:
            blocks = (np.frombuffer(block, np.uint8) for block in iter(lambda: file.read(1 << 20), b""))
            quote_count = sum(np.count_nonzero(block == ord('"')) for block in blocks)
        if quote_count % 2 and not _is_athena(path):
            raise _make_read_error(path, "it has a quote that is not closed, so it may be truncated")
    return hash_file(path)


@contextmanager
def _translate_read_errors(path: Path) -> Iterator[None]:
    """Replace a failure to read `path` with an `InputError` that quotes none of its rows."""
    try:
        yield
    except UnicodeDecodeError:
        raise _make_read_error(path, "it is not UTF-8 text") from None
    except (duckdb.Error, EOFError, BadGzipFile, isal_zlib.error, csv.Error) as error:  # type: ignore[misc]
        if re.match("Out of Memory Error|IO Error: .*Could not write", str(error)):
            raise  # The input file is not the cause.
        for pattern, cause in _READ_ERROR_CAUSES.items():
            if match := re.search(pattern, str(error)):
                raise _make_read_error(path, match.expand(cause)) from None
        raise _make_read_error(path, "it is truncated, damaged, or not in its extension's format") from None


def _make_read_error(path: Path, cause: str) -> InputError:
    return InputError(f"{path} cannot be read: {cause}. {ORIGINAL_FILE_HINT}")


def _open_csv(path: Path) -> Any:
    return igzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _is_athena(path: Path) -> bool:
    with _open_csv(path) as file:
        return file.read(len(_ATHENA_HEADER)).lower() == _ATHENA_HEADER


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def _build_parquet_scan(path: Path) -> str:
    return f"read_parquet({quote_literal(glob.escape(str(path.absolute())))}, hive_partitioning = false)"


def _register_scan(database: Database, path: Path, aliases: list[str], selected_columns: list[str]) -> str:
    """Return a FROM item that has at least `selected_columns`. `aliases` renames all columns of `path`."""
    if _is_parquet(path):
        quoted_aliases = ", ".join(f'"{alias}"' for alias in aliases)
        return f"{_build_parquet_scan(path)} AS file({quoted_aliases})"
    name = f"csv_{uuid4().hex}"
    stream = CsvStream(lambda: _open_csv(path), aliases, selected_columns, is_athena=_is_athena(path))
    database.register(name, stream)
    return name
