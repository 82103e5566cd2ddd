"""The temporary DuckDB database that runs the queries in sql/."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

import duckdb

from clinical_topics.errors import ClinicalTopicsError

Database = duckdb.DuckDBPyConnection

_DUCKDB_CONFIG: dict[str, Any] = {
    "memory_limit": "2GB",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # Stream each join's left side. DuckDB cannot estimate a gzip's size, and may otherwise hash the notes.
    "disabled_optimizers": "join_order,build_side_probe_side",
}
_MAX_THREADS = 4  # Threads divide the memory limit. With 64, sorting the notes runs out of memory.


@contextmanager
def open_temporary_database(spill_parent: Path) -> Iterator[Database]:
    """Yield an empty in-memory database that spills to a temporary subdirectory of `spill_parent`."""
    with (
        tempfile.TemporaryDirectory(dir=spill_parent) as spill_directory,
        duckdb.connect(config={**_DUCKDB_CONFIG, "temp_directory": spill_directory}) as database,
    ):
        # In a Jupyter kernel without ipywidgets, the progress bar is off and setting it raises an error.
        if fetch_column(database, "SELECT current_setting('enable_progress_bar')") == [True]:
            database.execute("SET enable_progress_bar = false")
        [thread_count] = fetch_column(database, "SELECT current_setting('threads')")
        database.execute(f"SET threads = {min(thread_count, _MAX_THREADS)}")
        database.execute("SET TimeZone = 'UTC'")  # Parquet's zoned times must not depend on the machine.
        try:
            yield database
        except Exception as error:
            if _is_keyboard_interrupt(error):
                raise KeyboardInterrupt from None
            if isinstance(error, duckdb.IOException | duckdb.OutOfMemoryException):
                cause = str(error).splitlines()[0]
                raise ClinicalTopicsError(f"Check the free disk space and memory. {cause}") from None
            raise


def _is_keyboard_interrupt(error: BaseException | None) -> bool:
    """Detect SIGINT, which DuckDB reports only in the message of a generic exception."""
    if error is None:
        return False
    is_interrupt = str(error).rstrip().rpartition("\n")[2] in ("Query interrupted", "KeyboardInterrupt")
    return is_interrupt or _is_keyboard_interrupt(error.__context__)


def read_query(name: str) -> str:
    """Return the SELECT statement in sql/`name`.sql."""
    return (resources.files("clinical_topics.sql") / f"{name}.sql").read_text(encoding="utf-8")


def fetch_column(database: Database, statement: str) -> list[Any]:
    """Execute `statement`, and return the values of its first column."""
    return [row[0] for row in database.execute(statement).fetchall()]


def count_rows(database: Database, relation: str) -> int:
    """Count the rows of `relation`, the part of a query that follows FROM."""
    return fetch_column(database, f"SELECT count(*) FROM (FROM {relation})")[0]


def set_variables(database: Database, **variables: object) -> None:
    """Set the values that the queries read with getvariable."""
    for name, value in variables.items():
        database.execute(f'SET VARIABLE "{name}" = ?', [value])


def quote_literal(text: str | Path) -> str:
    """Quote `text` as an SQL string, for statements that do not accept bound parameters."""
    return "'" + str(text).replace("'", "''") + "'"
