"""Print Markdown tables for the reports."""

from collections.abc import Iterable
from typing import Any


def print_table(header: list[str], rows: Iterable[list[Any]]) -> None:
    """Print each of `rows` as soon as it is produced."""
    print(f"| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
