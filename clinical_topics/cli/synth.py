"""The `synth` command."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from clinical_topics.cli.console import stderr, stdout


def run_synth(
    out: Annotated[Path, Argument(metavar="DIR", help="The directory to write.")],
    patients: Annotated[int, Option(help="The number of patients. MIMIC-III has 46,520.")],
    seed: Annotated[int, Option(help="The random seed. The same seed gives the same files.")] = 0,
    format: Annotated[
        Literal["mimic3", "omop", "export"],
        Option(help="MIMIC-III, OMOP CDM 5.4, or an Epic-style export of notes, encounters and diagnoses."),
    ] = "mimic3",
) -> None:
    """Write a synthetic database with notes."""
    from rich.progress import Progress

    from clinical_topics.synthetic import write_database

    with Progress(console=stderr, transient=True, disable=not stderr.is_interactive) as progress:
        task = progress.add_task("Writing patients", total=patients)
        row_counts = write_database(
            out, patients, seed, lambda count: progress.update(task, completed=count), format=format
        )
    for table, count in row_counts.items():
        stdout.print(f"{table:<20}{count:>10,} rows")
    stdout.print(f"Wrote {out}. SYNTHETIC DATA: results on it say nothing about clinical performance.")
