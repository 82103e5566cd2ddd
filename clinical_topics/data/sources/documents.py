"""Validate and stream a table whose id and text columns are known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from clinical_topics.data.dataset import Batch, Labels, Source, TaskKind
from clinical_topics.data.options import MarkupMode
from clinical_topics.data.parsing.cells import check_unique_ids, normalize_values, parse_ids, parse_texts
from clinical_topics.data.parsing.columns import DEFAULT_COLUMN_NAMES
from clinical_topics.data.parsing.markup import convert_texts
from clinical_topics.data.sources.auxiliary import AuxiliaryTable
from clinical_topics.data.sources.tables import Table
from clinical_topics.errors import InputError

NOTE_SEPARATOR = "\n\n"
HOURS_COLUMN = "hours_to_cutoff"
NOTES_COLUMN = " notes"  # `Batch.notes`. It cannot collide, because the names in a header are stripped.
_GENERATED_ID_COLUMN = DEFAULT_COLUMN_NAMES["id"][0]  # It cannot collide: such a column would be the id.
_REPEATED_ID_HINT = (
    "Ids such as 1 and 1.0 are equal. If a note spans several rows, pass their numbers as --line, and if "
    "it has several versions, their column as --version. If the "
    "column identifies the encounter, pass it as --unit, and if the patient, as --group. Otherwise name a "
    "unique column with --id, or remove duplicate rows."
)
_FOOTER_PATTERN = r"(?i)^\s*(grand |sub-? ?)?(totals?|sum|count|average|mean)\s*:?\s*$"


@dataclass(frozen=True)
class DocumentTable:
    """A table with one row per document.

    Attributes
    ----------
    id_column : None if the ids are row numbers.
    task : The kind and names of the labels in a cohort's column `labels`.
    consumed_columns : The columns that aggregation used, which are not covariates.
    time_columns : The covariates that hold the times of notes and cut-offs, and so cannot identify a patient.
    labels_table : If set, only its columns can hold labels.
    label_row_indices : After a join, the row of the original table that holds each document's labels.
    varying_column_errors : The error message for each column that has several values within a document.
    has_notes : Whether `table` also yields NOTES_COLUMN, which its `columns` do not list.
    timeline : See `Dataset`.
    version_column : If set, only the pairs of an id and a version are unique.
    labels : The labels, if they come from a diagnosis table.
    default_label_columns : The columns that hold the labels unless others are named.
    """

    table: Table
    id_column: str | None
    text_column: str
    source: Source
    task: tuple[TaskKind, tuple[str, ...]] | None = None
    consumed_columns: tuple[str, ...] = ()
    labels_table: AuxiliaryTable | None = None
    label_row_indices: pl.Series | None = None
    varying_column_errors: dict[str, str] = field(default_factory=dict)
    has_notes: bool = False
    time_columns: tuple[str, ...] = ()
    timeline: pl.DataFrame | None = None
    version_column: str | None = None
    labels: Labels | None = None
    default_label_columns: tuple[str, ...] = ()

    @property
    def non_text_columns(self) -> list[str]:
        return [name for name in self.table.columns if name != self.text_column]

    def check_constant(self, columns: Sequence[str]) -> None:
        """Raise if one of `columns` has several values within a document."""
        for name in columns:
            if name in self.varying_column_errors:
                raise InputError(self.varying_column_errors[name])

    def iter_batches(self, key_columns: Sequence[str], batch_size: int) -> Iterator[Batch]:
        """Yield the texts with their ids and `key_columns`, and check that the ids are unique."""
        id_column = self.id_column
        caption_columns = list(
            dict.fromkeys(filter(None, [id_column, self.table.columns[0], self.text_column]))
        )
        offset = 0
        id_hashes = []
        version_columns = [self.version_column] if self.version_column else []
        columns = [
            *key_columns,
            *caption_columns,
            *version_columns,
            *([NOTES_COLUMN] if self.has_notes else []),
        ]
        for frame in self.table.iter_batches(list(dict.fromkeys(columns)), batch_size):
            texts = parse_texts(frame[self.text_column], offset)
            _reject_footer(frame[caption_columns], texts, offset)
            if id_column is None:
                ids = pl.int_range(offset + 1, offset + 1 + len(frame), eager=True).alias(
                    _GENERATED_ID_COLUMN
                )
            else:
                ids = parse_ids(frame[id_column], offset)
            unique_keys = pl.DataFrame(
                [normalize_values(column) for column in (ids, *map(frame.get_column, version_columns))]
            )
            id_hashes.append(unique_keys.hash_rows().to_numpy().copy())
            if not offset:  # Report a wrong id column without reading the whole input.
                check_unique_ids(id_hashes[0], ids.name, _REPEATED_ID_HINT)
            keys = ids.to_frame().with_columns(frame[name] for name in key_columns if name != id_column)
            timeline = None if self.timeline is None else self.timeline.slice(offset, len(frame))
            yield Batch(keys, texts, frame.get_column(NOTES_COLUMN, default=None), timeline)
            offset += len(frame)
        if not offset:
            raise InputError(f"{self.table.name} has no rows. It needs one for each note or stay.")
        check_unique_ids(np.concatenate(id_hashes), ids.name, _REPEATED_ID_HINT)


def _reject_footer(frame: pl.DataFrame, texts: pl.Series, offset: int) -> None:
    """Reject a row of totals: one that has a caption such as `Total`, and no note."""
    is_short = texts.str.len_bytes() < 20
    short_texts = texts.filter(is_short)
    has_no_note = ~short_texts.str.contains(r"\pL") | short_texts.str.contains(_FOOTER_PATTERN)
    indices = is_short.arg_true().filter(has_no_note)
    for column in frame[indices].select(pl.col(pl.String)):
        if (is_footer := column.str.contains(_FOOTER_PATTERN)).any():
            raise InputError(
                f"Row {offset + indices.filter(is_footer)[0] + 1} is a row of totals, not a note: see its "
                f"cell in column '{column.name}'. Delete the row."
            )


def convert_markup(table: Table, text_column: str, mode: MarkupMode) -> Table:
    """Return `table` with plain text in `text_column`. With `mode` "reject", markup is an error instead."""
    if mode not in ("strip", "keep", "reject"):
        raise InputError(f"--markup is strip or keep, not '{mode}'.")

    def iter_batches(columns: list[str], batch_size: int) -> Iterator[pl.DataFrame]:
        offset = 0
        for batch in table.iter_batches(columns, batch_size):
            yield convert_batch_markup(batch, text_column, mode, table.name, offset)
            offset += len(batch)

    return table if mode == "keep" else replace(table, iter_batches=iter_batches)


def convert_batch_markup(
    batch: pl.DataFrame, text_column: str, mode: MarkupMode, table_name: str, offset: int
) -> pl.DataFrame:
    """Apply `convert_markup` to one `batch`, which follows `offset` earlier notes of its table."""
    if mode == "keep" or batch.schema.get(text_column) not in (pl.String, pl.Categorical, pl.Enum):
        return batch
    texts = batch[text_column].cast(pl.String)
    if not (conversions := convert_texts(texts)):
        return batch
    if mode == "reject":
        raise InputError(
            f"Note {offset + min(conversions) + 1} of {table_name} has RTF, HTML or escaped line breaks, so "
            "character offsets are ambiguous. Pass --markup strip to count them in the plain text, or "
            "--markup keep to count them in the text as stored."
        )
    return batch.with_columns(texts.scatter(list(conversions), list(conversions.values())))


def locate_notes(texts: pl.Expr, *fields: pl.Expr) -> pl.Expr:
    """Return a struct of each note's `start` and `end` in the joined `texts`, and its `fields`."""
    lengths = texts.str.len_chars().cast(pl.Int64)
    ends = (lengths + len(NOTE_SEPARATOR)).cum_sum() - len(NOTE_SEPARATOR)
    return pl.struct((ends - lengths).alias("start"), ends.alias("end"), *fields).alias(NOTES_COLUMN)


def compute_hours_to_cutoff(latest_note_time: pl.Expr, cutoff: pl.Expr) -> pl.Expr:
    return ((cutoff - latest_note_time).dt.total_microseconds() / 3.6e9).alias(HOURS_COLUMN)
