"""Assign the rows of the notes and of a labels table to units, and derive each unit's column values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from clinical_topics.data.aggregation.note_types import SUMMARY_TITLE_PATTERN, find_summaries
from clinical_topics.data.options import AggregationOptions, is_disabled
from clinical_topics.data.parsing.cells import (
    get_first_row_number,
    normalize_keys,
    normalize_values,
    parse_keys,
)
from clinical_topics.data.parsing.columns import find_column, match_columns
from clinical_topics.data.parsing.covariates import find_time_varying_columns
from clinical_topics.data.sources.auxiliary import AuxiliaryTable, add_file_context, read_labels_table
from clinical_topics.data.sources.documents import DocumentTable
from clinical_topics.data.sources.tables import BATCH_SIZE
from clinical_topics.errors import InputError


@dataclass(frozen=True)
class Units:
    """Encounters, or single notes, indexed in order of first appearance.

    Attributes
    ----------
    cells : For each note, every column but the text.
    notes : For each note, its `row` index, its `unit` index or null, `has_text` and `is_summary`.
    """

    table_name: str
    ids: pl.Series
    cells: pl.DataFrame
    notes: pl.DataFrame
    labels_table: AuxiliaryTable | None

    @property
    def is_included(self) -> pl.Series:
        """Whether each unit is in the labels table. Without one, every unit is included."""
        return (self.labels_table.row_indices if self.labels_table else self.ids).is_not_null()

    @property
    def labels_table_columns(self) -> list[str]:
        return self.labels_table.columns.columns if self.labels_table else []

    @property
    def note_columns(self) -> list[str]:
        """The columns of the notes that the labels table does not override."""
        overrides = self.labels_table_columns
        return [name for name in self.cells.columns if not match_columns(overrides, [name])]

    @property
    def columns(self) -> list[str]:
        return self.note_columns + self.labels_table_columns

    def align_rows(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return one row per unit, in order, from a `frame` with at most one row per `unit`."""
        indices = pl.int_range(len(self.ids), eager=True).to_frame("unit")
        return indices.join(frame, on="unit", how="left", maintain_order="left")

    def parse_column(self, name: str, parse: Callable[[pl.Series], pl.DataFrame]) -> list[pl.DataFrame]:
        """Apply `parse` to the column `name` of each table that has it, and add `table`, `row` and `unit`."""
        tables = [(self.table_name, self.cells, self.notes["unit", "row"])]
        if labels_table := self.labels_table:
            rows = pl.DataFrame(
                {"unit": pl.int_range(len(self.ids), eager=True), "row": labels_table.row_indices}
            )
            tables.append((labels_table.name, labels_table.columns, rows))
        frames = []
        for table_name, cells, rows in tables:
            rows = rows.drop_nulls().with_columns(table=pl.lit(table_name))
            with add_file_context(table_name):
                for column in match_columns(cells.columns, [name]):
                    frames.append(rows.hstack(parse(cells[column])[rows["row"]]))
        return frames

    def merge_values(self, frames: Sequence[pl.DataFrame], key: str, conflict_message: str) -> pl.DataFrame:
        """Return each unit's first row in `frames`. Its non-null values of `key` must all be equal."""
        cells = pl.concat(frames).drop_nulls(key)
        first_cells = cells.unique("unit", keep="first")
        pairs = cells.join(first_cells, on="unit", suffix="_first")
        conflicts = pairs.filter(pl.col(key) != pl.col(f"{key}_first"))
        if len(conflicts):
            conflict = conflicts.sort("row").row(0, named=True)
            raise InputError(
                f"Row {conflict['row_first'] + 1} of {conflict['table_first']} and row {conflict['row'] + 1} "
                f"of {conflict['table']} have the same {self.ids.name} but {conflict_message}"
            )
        return self.align_rows(first_cells)

    def find_patients(self, group: str | None) -> pl.Series | None:
        """Return each unit's patient. Even if `group` is "none", a unit may not have two."""
        name = find_column(self.columns, "group", None if is_disabled(group) else group, self.table_name)
        if name is None:
            return None
        conflict_message = (
            f"two patients in '{name}'. Correct one, name the patient column with --group, or pass --unit "
            "a column that patients never share."
        )
        frames = self.parse_column(name, _parse_patients)
        patients = self.merge_values(frames, "key", conflict_message)["patient"].alias(name)
        if not is_disabled(group) and (is_blank := patients.is_null() & self.is_included).any():
            raise InputError(
                f"Row {get_first_row_number(is_blank.gather(self.notes['unit']))} of {self.table_name} has "
                f"no patient in column '{name}'. Fill it in or delete the row: splits are by patient."
            )
        return patients

    def select_first_values(self, notes: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, str]]:
        """Return each unit's first values among the sorted `notes`, and an error for each column that varies.

        If a unit has notes by its cut-off, only they supply the time-varying covariates.
        """
        columns = []
        errors = {}
        time_varying_columns = find_time_varying_columns(self.columns)
        is_timely = (pl.col("time") <= pl.col("cutoff")).fill_null(False)
        notes = notes.with_columns(is_eligible=is_timely | ~is_timely.any().over("unit"))
        for name in self.note_columns:
            column = self.cells[name]
            cells = normalize_values(column) if column.dtype in (pl.String, pl.Float64) else column
            rows = notes.filter(cells.is_not_null().gather(notes["row"]))
            is_first = rows["unit"].is_first_distinct()
            first_rows = rows.filter(
                is_first & rows["is_eligible"] if name in time_varying_columns else is_first
            )
            columns.append(column.gather(self.align_rows(first_rows)["row"]))
            hashes = cells.hash().gather(rows["row"])
            if (has_changed := ~is_first & (hashes != hashes.shift())).any():
                row_numbers = sorted(rows["row"].slice(has_changed.arg_true()[0] - 1, 2) + 1)
                errors[name] = (
                    f"Rows {row_numbers[0]} and {row_numbers[1]} of {self.table_name} have the same "
                    f"{self.ids.name} but differ in column '{name}'. --labels and --keep need one value for "
                    "each encounter."
                )
        return pl.DataFrame(
            [*columns, *(self.labels_table.align_rows() if self.labels_table else ())]
        ), errors


def _parse_patients(column: pl.Series) -> pl.DataFrame:
    patients = parse_keys(column)
    return pl.DataFrame({"patient": patients, "key": normalize_keys(patients)})


def read_units(notes: DocumentTable, options: AggregationOptions) -> Units:
    """Read everything but the texts. Without `options.unit`, each note is a unit."""
    batches = [
        (batch.keys, batch.texts.str.contains(r"\S"), batch.texts.str.contains(SUMMARY_TITLE_PATTERN))
        for batch in notes.iter_batches(notes.non_text_columns, BATCH_SIZE)
    ]
    cells, has_text, has_summary_title = (pl.concat(parts) for parts in zip(*batches, strict=True))
    keys = cells[options.unit] if options.unit else cells.to_series()
    if options.unit and not keys.dtype.is_integer():
        keys = parse_keys(keys)
    ids = keys.drop_nulls().unique(maintain_order=True)
    if ids.is_empty():
        raise InputError(f"Column '{options.unit}' of {notes.table.name} is blank. Name another with --unit.")
    rows = {
        "row": pl.int_range(len(keys), eager=True),
        "unit": keys.replace_strict(ids, pl.int_range(len(ids), eager=True), default=None),
        "has_text": has_text,
        "is_summary": has_summary_title | find_summaries(cells),
    }
    labels_table = None
    if options.labels_file is not None:
        labels_table = read_labels_table(options.labels_file, ids, notes.text_column, notes.source.encoding)
    return Units(notes.table.name, ids, cells, pl.DataFrame(rows), labels_table)
