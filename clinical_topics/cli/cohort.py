"""The `cohort` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from clinical_topics.cli.console import stderr, stdout

_MIMIC_DIR_HELP = "The directory of the MIMIC-III or OMOP CDM tables, or of MIMIC-IV's hosp and icu."
_TASK_HELP = "phenotypes-24h, los-48h, mortality-24h, readmission-30d, physician-notes, or a TOML task file."
_NOTES_HELP = "The directory of MIMIC-IV-Note, if its note directory is not in DATABASE_DIR."


def run_cohort(
    mimic_dir: Annotated[Path, Argument(metavar="DATABASE_DIR", help=_MIMIC_DIR_HELP)],
    task: Annotated[str, Option(help=_TASK_HELP)],
    out: Annotated[Path, Option(help="The cohort directory to write.")],
    notes: Annotated[Path | None, Option(help=_NOTES_HELP)] = None,
) -> None:
    """Select a task's stays, notes and labels from MIMIC-III, MIMIC-IV or OMOP."""
    import polars as pl
    from rich import box
    from rich.table import Column, Table

    from clinical_topics.cohort import build_cohort
    from clinical_topics.storage import read_manifest

    with stderr.status("Reading the tables"):
        attrition = build_cohort(mimic_dir, task, out, notes_dir=notes)
    manifest = read_manifest(out, "cohort", verify=False)

    units = [column.name for column in attrition.drop("step") if column.count()]
    count_columns = (Column(unit.capitalize(), justify="right") for unit in units)
    table = Table("Left after each step", *count_columns, box=box.SIMPLE_HEAD)
    for step, *counts in attrition["step", *units].iter_rows():
        table.add_row(step, *("" if count is None else f"{count:,}" for count in counts))
    stdout.print(("SYNTHETIC DATA. " if manifest["synthetic"] else "") + manifest["description"])
    stdout.print(table)
    if len(manifest["labels"]) == 1:
        label_counts = pl.read_parquet(out / "stays.parquet", glob=False)["labels"].list.len()
        stdout.print(f"{manifest['labels'][0]}: {label_counts.sum():,} of {len(label_counts):,} stays")
    for warning, count in manifest["cautions"].items():
        stdout.print(f"{warning}: {count:,}")
    stdout.print(f"Wrote {out}")
