"""Read a cohort directory with one document per stay or per note."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from clinical_topics.data.dataset import DataWarning, Source
from clinical_topics.data.options import AggregationOptions, MarkupMode
from clinical_topics.data.parsing.columns import (
    find_column,
    find_text_column,
    match_columns,
    normalize_column_name,
)
from clinical_topics.data.sources.auxiliary import AuxiliaryTable, read_labels_table
from clinical_topics.data.sources.documents import (
    HOURS_COLUMN,
    NOTE_SEPARATOR,
    NOTES_COLUMN,
    DocumentTable,
    compute_hours_to_cutoff,
    convert_batch_markup,
    convert_markup,
    locate_notes,
)
from clinical_topics.data.sources.parquet import open_parquet
from clinical_topics.data.sources.tables import Table
from clinical_topics.errors import InputError
from clinical_topics.storage import read_manifest

# A labels table cannot override these.
_PROTECTED_COLUMNS = (
    *("stay_id", "subject_id", "hadm_id", "n_notes"),
    *("admitted_at", "icu_entered_at", "cutoff", "available_at", HOURS_COLUMN),
)
_START_COLUMN = "admitted_at"
_NOTE_FIELDS = (pl.col("note_id"), pl.col("available_at"))


def open_cohort(
    directory: Path,
    id_column: str | None,
    text_column: str | None,
    options: AggregationOptions,
    encoding: str,
    markup: MarkupMode,
) -> DocumentTable:
    """Open a cohort by `options.unit`: stay_id or note_id. A cohort of all notes has no stays or labels."""
    manifest = read_manifest(directory, "cohort")
    units = ["note"] if manifest["unit"] == "note" else ["stay", "note"]
    unit = normalize_column_name(options.unit).removesuffix("id") if options.unit else units[0]
    if unit not in units:
        raise InputError(f"In {directory}, --unit is {' or '.join(f'{name}_id' for name in units)}.")
    if invalid_options := options.to_dict().keys() - (
        {"unit", "labels_file"} if unit == "stay" else {"unit"}
    ):
        raise InputError(
            f"--{min(invalid_options).replace('_', '-')} does not apply to the {unit}s of a cohort. "
            "Omit it, or change the task and build the cohort again."
        )
    source = Source(
        manifest["name"],
        unit,
        **{key: manifest[key] for key in ("description", "methods", "synthetic", "database", "settings")},
        shipped_task=manifest["shipped_task"] if unit == units[0] else None,
        provenance=manifest.get("provenance", {}),
        attrition=pl.read_csv(directory / "attrition.csv", glob=False),
        warnings=tuple(
            DataWarning("cohort", message, count, manifest["caution_patients"].get(message))
            for message, count in manifest["cautions"].items()
        ),
        encoding=encoding,
    )
    if manifest["format"] == 1:  # Its documents must stay as they were when it was written.
        markup = "keep"
    table = _add_notes_column(convert_markup(open_parquet(directory / "notes.parquet"), "text", markup))
    task = None
    labels_table = None
    notes = pl.scan_parquet(directory / "notes.parquet", glob=False)
    if "stay" in units:
        stays = pl.read_parquet(directory / "stays.parquet", glob=False)
        if options.labels_file is None:
            task = (manifest["task_kind"], tuple(manifest["labels"]))
        else:
            key_column = find_column(stays.columns, "id", id_column or "stay_id", directory.name) or "stay_id"
            labels_table = read_labels_table(options.labels_file, stays[key_column], "text", encoding)
            stays, source = _apply_labels_table(stays, source, labels_table)
        table = (
            _open_stays(directory, stays, markup)
            if unit == "stay"
            else _open_notes(table, stays.drop("n_notes"))
        )
        rows = (
            stays
            if unit == "stay"
            else notes.select("stay_id").collect().join(stays, on="stay_id", maintain_order="left")
        )
    else:
        rows = notes.select("subject_id", cutoff=pl.lit(None, pl.Datetime("us"))).collect()
    return DocumentTable(
        table,
        find_column(table.columns, "id", id_column or f"{unit}_id", table.name),
        find_text_column(table.columns, [text_column or "text"], table.name),
        source,
        task,
        consumed_columns=("cutoff", HOURS_COLUMN, *(["labels"] if labels_table else [])),
        labels_table=labels_table,
        label_row_indices=labels_table.row_indices.drop_nulls() if labels_table else None,
        has_notes=True,
        timeline=_build_timeline(rows),
    )


def _build_timeline(stays: pl.DataFrame) -> pl.DataFrame:
    start = pl.col(_START_COLUMN) if _START_COLUMN in stays else pl.lit(None, stays.schema["cutoff"])
    return stays.select(patient="subject_id", start=start, cutoff="cutoff")


def _add_notes_column(notes: Table) -> Table:
    """Return `notes` with NOTES_COLUMN, in which each note is a whole document."""
    length = pl.col("text").str.len_chars().cast(pl.Int64)
    note = pl.struct(pl.lit(0, pl.Int64).alias("start"), length.alias("end"), *_NOTE_FIELDS)

    def iter_batches(columns: list[str], batch_size: int) -> Iterator[pl.DataFrame]:
        for batch in notes.iter_batches(notes.columns, batch_size):
            yield batch.with_columns(pl.concat_list(note).alias(NOTES_COLUMN))[columns]

    return replace(notes, iter_batches=iter_batches)


def _apply_labels_table(
    stays: pl.DataFrame, source: Source, labels_table: AuxiliaryTable
) -> tuple[pl.DataFrame, Source]:
    """Keep the `stays` that are in `labels_table`, add its columns, and record the step in `source`."""
    columns = [
        column for column in labels_table.align_rows() if not match_columns(_PROTECTED_COLUMNS, [column.name])
    ]
    stays = stays.with_columns(columns).filter(labels_table.row_indices.is_not_null())
    with_notes = stays.filter(pl.col("n_notes") > 0)
    counts = (len(with_notes), with_notes["subject_id"].n_unique(), with_notes["n_notes"].sum())
    assert source.attrition is not None
    steps = [*source.attrition.rows(), (f"Of these, stays in {labels_table.name}", *counts)]
    return stays, replace(
        source,
        settings=source.settings | {"labels_file": labels_table.name},
        attrition=pl.DataFrame(steps, source.attrition.columns, orient="row"),
        warnings=(*source.warnings, *labels_table.list_warnings("stay")),
    )


def _open_stays(directory: Path, stays: pl.DataFrame, markup: MarkupMode) -> Table:
    notes = pl.scan_parquet(directory / "notes.parquet", glob=False)

    def iter_batches(columns: list[str], batch_size: int) -> Iterator[pl.DataFrame]:
        offset = 0
        for batch in stays.iter_slices(batch_size):
            # Both files are sorted by stay, so this reads only the row groups that it needs.
            is_in_batch = pl.col("stay_id").is_between(batch["stay_id"][0], batch["stay_id"][-1])
            rows = (
                notes.filter(is_in_batch)
                .join(batch.lazy(), on="stay_id", how="semi", maintain_order="left")
                .collect()
            )
            documents = (
                convert_batch_markup(rows, "text", markup, directory.name, offset)
                .sort("available_at", "note_id")
                .group_by("stay_id")
                .agg(
                    pl.col("text").str.join(NOTE_SEPARATOR),
                    locate_notes(pl.col("text"), *_NOTE_FIELDS),
                    pl.col("available_at").max(),
                )
            )
            offset += len(rows)
            yield _join_on_stay(batch, documents)[columns]

    return Table(directory.resolve().name, [*stays.columns, HOURS_COLUMN, "text"], iter_batches)


def _open_notes(notes: Table, stays: pl.DataFrame) -> Table:
    def iter_batches(columns: list[str], batch_size: int) -> Iterator[pl.DataFrame]:
        for batch in notes.iter_batches([*notes.columns, NOTES_COLUMN], batch_size):
            yield _join_on_stay(batch, stays)[columns]

    return Table(notes.name, [*notes.columns, *stays.drop("stay_id").columns, HOURS_COLUMN], iter_batches)


def _join_on_stay(left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
    joined = left.join(right, on="stay_id", how="left", maintain_order="left")
    return joined.with_columns(compute_hours_to_cutoff(pl.col("available_at"), pl.col("cutoff")))
