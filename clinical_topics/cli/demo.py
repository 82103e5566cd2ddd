"""The `demo` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

import clinical_topics as ct
from clinical_topics.cli.console import stdout
from clinical_topics.cli.evaluate import print_report
from clinical_topics.cli.progress import show_progress


def run_demo(
    out: Annotated[Path, Option(help="The directory for the database, cohorts and reports.")] = Path("demo"),
    patients: Annotated[int, Option(min=100, help="The number of synthetic patients.")] = 4000,
    seeds: Annotated[int, Option(min=1, help="The number of random splits.")] = 5,
) -> None:
    """Run a whole study on a small synthetic database: two cohorts, three models and their reports."""
    with show_progress() as on_progress:
        reports = ct.run_demo(out, patients=patients, seeds=seeds, on_progress=on_progress)
    for task, report in reports.items():
        stdout.rule(task)
        print_report(report)
