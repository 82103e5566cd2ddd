"""Build a document for each subject and prediction time of a MEDS dataset."""

from pathlib import Path

import polars as pl

from clinical_topics.data.aggregation.concatenation import concatenate_texts
from clinical_topics.data.dataset import DataWarning, Source
from clinical_topics.data.options import TableInput
from clinical_topics.data.parsing.cells import parse_texts
from clinical_topics.data.sources.documents import (
    HOURS_COLUMN,
    NOTE_SEPARATOR,
    DocumentTable,
    compute_hours_to_cutoff,
)
from clinical_topics.data.sources.meds import TEXT_COLUMN, read_demographics
from clinical_topics.data.sources.meds_labels import KEY_COLUMNS, read_meds_labels
from clinical_topics.data.sources.tables import BATCH_SIZE, Table
from clinical_topics.errors import InputError

_DESCRIPTION = "Each document is read from a patient's notes up to and including its prediction time."
_MIDNIGHT_MESSAGE = "Notes at 00:00 on the day of a prediction, used although they may have only a date"
_DAYS_PER_YEAR = 365.25


def join_notes_by_prediction_time(
    table: Table, directory: Path, labels_file: TableInput, settings: dict[str, str]
) -> DocumentTable:
    """Return a document per row of `labels_file`, from the notes in `table`, the MEDS `directory`.

    Documents are in the order of the shards and then of time, so that streaming holds few notes.
    """
    labels_name, labels = read_meds_labels(labels_file, directory)
    notes = _read_note_index(table)
    first_rows = notes.group_by("subject_id").agg(first_row=pl.col("row").min())
    documents = labels.join(first_rows, on="subject_id", how="left")
    documents = documents.sort("first_row", *KEY_COLUMNS, nulls_last=True).drop("first_row")
    units = documents[KEY_COLUMNS].with_columns(unit=pl.int_range(pl.len()))
    candidates = notes.filter("has_text").drop_nulls("time")
    pairs = units.lazy().join(candidates.lazy(), on="subject_id")
    plan = pairs.filter(pl.col("time") <= pl.col("prediction_time")).sort("unit", "time", "row").collect()

    hours = compute_hours_to_cutoff(pl.col("time").max(), pl.col("prediction_time").first())
    summaries = units.join(plan.group_by("unit").agg(hours, n_notes=pl.len()), on="unit", how="left").sort(
        "unit"
    )
    demographics = units.join(read_demographics(directory), on="subject_id", how="left").sort("unit")
    age = (pl.col("prediction_time") - pl.col("birth")).dt.total_days() / _DAYS_PER_YEAR
    covariates = [column for column in demographics.select("sex", age=age.floor()) if column.count()]
    time_text = pl.col("prediction_time").dt.to_string("%Y-%m-%dT%H:%M:%S%.f")
    values = documents.select(pl.format("{}/{}", "subject_id", time_text).alias("doc_id"), pl.all())
    values = values.with_columns(*covariates, summaries["n_notes"].fill_null(0), summaries[HOURS_COLUMN])

    source = Source(
        table.name,
        description=_DESCRIPTION,
        methods=f"{_DESCRIPTION} Notes were the events of a MEDS dataset whose code matched "
        f"'{settings['note_codes']}', joined in time order. Prediction times and labels came "
        f"from {labels_name}.",
        settings=settings | {"labels_file": labels_name},
        attrition=_count_attrition(table.name, labels_name, notes, units, plan),
        warnings=_list_warnings(plan),
    )
    note_plan = plan.select("unit", "row", note_id=pl.col("row") + 1, available_at="time")
    return DocumentTable(
        concatenate_texts(table, TEXT_COLUMN, values, note_plan, NOTE_SEPARATOR),
        "doc_id",
        TEXT_COLUMN,
        source,
        consumed_columns=(HOURS_COLUMN, *labels.drop(KEY_COLUMNS).columns),
        has_notes=True,
        time_columns=("prediction_time",),
        timeline=units.select(
            patient="subject_id", start=pl.lit(None, pl.Datetime("us")), cutoff="prediction_time"
        ),
        default_label_columns=tuple(labels.drop(KEY_COLUMNS).columns),
    )


def _read_note_index(table: Table) -> pl.DataFrame:
    """Return each note's `subject_id`, `time`, `has_text` and `row`."""
    batches = [
        batch.select(
            pl.col("subject_id").cast(pl.Int64),
            pl.col("time").cast(pl.Datetime("us")),
            has_text=parse_texts(batch[TEXT_COLUMN], 0).str.contains(r"\S"),
        )
        for batch in table.iter_batches(["subject_id", "time", TEXT_COLUMN], BATCH_SIZE)
    ]
    return pl.concat(batches).with_columns(row=pl.int_range(pl.len()))


def _count_attrition(
    table_name: str, labels_name: str, notes: pl.DataFrame, units: pl.DataFrame, plan: pl.DataFrame
) -> pl.DataFrame:
    """Count the documents, patients and distinct notes after each step, as for a table of notes."""
    matched_notes = notes.join(units, on="subject_id", how="semi")
    if matched_notes.is_empty():
        raise InputError(
            f"No subject_id of {labels_name} has a note in {table_name}. Check it and --note-codes."
        )
    all_subjects = pl.concat([notes["subject_id"], units["subject_id"]])
    unit_counts = (len(units), units["subject_id"].n_unique())
    note_count = plan["row"].n_unique()
    steps = [
        (f"All notes in {table_name}", len(units), all_subjects.n_unique(), len(notes)),
        (f"Notes matched in {labels_name}", *unit_counts, len(matched_notes)),
        ("Notes that are not empty", *unit_counts, matched_notes["has_text"].sum()),
        ("Notes with a time", *unit_counts, matched_notes.filter("has_text")["time"].count()),
        ("Notes known by a prediction time", *unit_counts, note_count),
        (
            "Documents with at least one note",
            plan["unit"].n_unique(),
            plan["subject_id"].n_unique(),
            note_count,
        ),
    ]
    return pl.DataFrame(steps, ["step", "documents", "patients", "notes"], orient="row")


def _list_warnings(plan: pl.DataFrame) -> tuple[DataWarning, ...]:
    cases = plan.filter(pl.col("time") == pl.col("prediction_time").dt.truncate("1d"))
    warning = DataWarning(
        "midnight_note", _MIDNIGHT_MESSAGE, cases["row"].n_unique(), cases["subject_id"].n_unique()
    )
    return (warning,) if warning.count else ()
