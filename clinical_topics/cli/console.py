"""Console output. Rich's markup is off, so that users' words and paths stay text."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Column, Table

stdout = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
stderr = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        stderr.print(record.getMessage())


@contextmanager
def print_log_messages() -> Iterator[None]:
    """Print the library's messages of level INFO and above to standard error."""
    logger = logging.getLogger("clinical_topics")
    previous_level = logger.level
    handler = _ConsoleHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]], text_column_count: int = 1) -> None:
    """Print a table whose columns after the first `text_column_count` are right-aligned."""
    numeric_columns = (Column(heading, justify="right") for heading in headings[text_column_count:])
    table = Table(*headings[:text_column_count], *numeric_columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    stdout.print(table)
