"""Divide each document into time windows. No window's text, or its existence, depends on a later note."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real

import numpy as np
import polars as pl

from clinical_topics.data.dataset import Batch, Batches, Source
from clinical_topics.data.sources.documents import HOURS_COLUMN, NOTE_SEPARATOR, NOTES_COLUMN, locate_notes
from clinical_topics.data.sources.tables import BATCH_SIZE
from clinical_topics.errors import InputError

WINDOW_COLUMNS = ("window", "window_end", "n_notes")
_MICROSECONDS_PER_HOUR = 3.6e9
_MIN_WINDOW_HOURS = 1 / 60
_MAX_WINDOW_HOURS = 1e6
_MAX_WINDOW_COUNT = 10_000  # Per document.
_MAX_BATCH_BYTES = 2**26


@dataclass(frozen=True)
class Windows:
    """Consecutive windows of `hours` from a document's start to its cut-off, which may shorten the last.

    A window has the notes that became known after the previous window's end and by its own or, if it is the
    first or `cumulative` is true, all notes known by its end. Of a note's versions, it has the current one.
    """

    hours: float
    cumulative: bool

    def __post_init__(self) -> None:
        if not (isinstance(self.hours, Real) and _MIN_WINDOW_HOURS <= self.hours <= _MAX_WINDOW_HOURS):
            raise InputError(
                f"--window-hours takes a number of hours from 1/60 to {_MAX_WINDOW_HOURS:,.0f}, not "
                f"{self.hours!r}."
            )

    def split_batches(self, batches: Batches) -> Iterator[Batch]:
        """Yield batches with a row per document and window, whose keys end with `WINDOW_COLUMNS`."""
        for batch in batches:
            _check_batch(batch, batches.source)
            notes = _list_notes(batch)
            ranges = self._compute_ranges(batch, notes, _get_cohort_hours(batches.source))
            for documents in _split_by_weight(ranges, ranges["window_count"], BATCH_SIZE):
                windows = self._list_windows(documents)
                max_sizes = batch.texts.str.len_bytes().gather(windows["row"])
                for selection in _split_by_weight(windows, max_sizes, _MAX_BATCH_BYTES):
                    yield _build_batch(batch, selection, notes)

    @property
    def _microseconds(self) -> int:
        return round(self.hours * _MICROSECONDS_PER_HOUR)

    def _compute_ranges(self, batch: Batch, notes: pl.DataFrame, cohort_hours: float | None) -> pl.DataFrame:
        """Return each document's `row`, `start`, `cutoff` and `window_count`, which is at least 1."""
        assert batch.timeline is not None
        timeline = batch.timeline.select(
            _convert_to_microseconds(batch.timeline[name]) for name in ("start", "cutoff")
        )
        first_notes = notes.group_by("row").agg(first_note=pl.col("time").min())
        ranges = timeline.with_row_index("row").join(first_notes, on="row", how="left", maintain_order="left")
        start = pl.coalesce("start", "first_note")
        if cohort_hours:
            start = pl.col("cutoff") - round(cohort_hours * _MICROSECONDS_PER_HOUR)
        window_count = -((start - pl.col("cutoff")) // self._microseconds)
        ranges = ranges.select("row", "cutoff", start=start, window_count=window_count.fill_null(1).clip(1))
        if (max_count := ranges["window_count"].to_numpy().max(initial=0)) > _MAX_WINDOW_COUNT:
            raise InputError(
                f"--window-hours {self.hours:g} gives one document {max_count:,} windows, and the limit is "
                f"{_MAX_WINDOW_COUNT:,}. Use longer windows, or check its first note and its cut-off."
            )
        return ranges

    def _list_windows(self, ranges: pl.DataFrame) -> pl.DataFrame:
        """Return each window's `row`, index, inclusive `end_time`, and exclusive `start_time` or null."""
        windows = ranges.with_columns(window=pl.int_ranges("window_count")).explode("window")
        start_time = pl.col("start") + pl.col("window") * self._microseconds
        end_time = pl.min_horizontal(start_time + self._microseconds, "cutoff")
        return windows.select(
            "row",
            "window",
            start_time=pl.when(pl.col("window") > 0, not self.cumulative).then(start_time),
            end_time=pl.when(pl.col("cutoff").is_not_null()).then(end_time),
        )


def _check_batch(batch: Batch, source: Source) -> None:
    if source.has_timed_note_rows:
        raise InputError(
            f"--window-hours divides the notes of a stay or encounter, but each row of {source.name} is one "
            "note. Use a cohort's stays, or pass --unit with the encounter's column."
        )
    if batch.timeline is None or not (
        source.database or batch.timeline["cutoff"].count() or source.settings.get("cutoff")
    ):
        raise InputError(
            "--window-hours needs each note's --time and a --cutoff. Windows that ran to the last note would "
            "reveal that more notes follow. For the first two days, pass --cutoff ADMISSION_COLUMN "
            "--cutoff-hours 48."
        )
    for name in batch.keys.columns:
        if name in (*WINDOW_COLUMNS, HOURS_COLUMN):
            raise InputError(
                f"Column '{name}' cannot be copied to windows, because the output has its own or it depends "
                "on later notes. Remove it from --keep, or rename it."
            )


def _get_cohort_hours(source: Source) -> float | None:
    """Return the hours from a cohort's admission or ICU entry to its cut-off, if its task fixes them."""
    settings = source.settings["notes"] if source.database else {}
    return None if settings.get("closes_after") == "discharge" else settings.get("closes_hours")


def _list_notes(batch: Batch) -> pl.DataFrame:
    """Return each note's `row`, `text` and fields, and in microseconds its `time` and `expiry_time`."""
    assert batch.notes is not None
    last_ends = batch.notes.list.last().struct.field("end").fill_null(0)
    if (last_ends != batch.texts.str.len_chars()).any():
        raise InputError(
            "The texts do not match their notes, so they cannot be divided. Edit the input instead."
        )
    notes = batch.notes.to_frame("note").with_row_index("row").explode("note").drop_nulls().unnest("note")
    texts = batch.texts.gather(notes["row"]).str.slice(notes["start"], notes["end"] - notes["start"])
    superseded_at = notes.get_column("superseded_at", default=notes["available_at"].clear(len(notes)))
    return notes.select("row", "note_id", "available_at").with_columns(
        text=texts,
        time=_convert_to_microseconds(notes["available_at"]),
        expiry_time=_convert_to_microseconds(superseded_at),
    )


def _build_batch(batch: Batch, windows: pl.DataFrame, notes: pl.DataFrame) -> Batch:
    assert batch.timeline is not None
    windows = windows.with_row_index("index")
    pairs = windows.join(notes, on="row", maintain_order="left_right").filter(
        pl.col("time") <= pl.col("end_time"),
        (pl.col("time") > pl.col("start_time")).fill_null(True),
        (pl.col("expiry_time") > pl.col("end_time")).fill_null(True),
    )
    documents = pairs.group_by("index").agg(
        pl.col("text").str.join(NOTE_SEPARATOR),
        locate_notes(pl.col("text"), pl.col("note_id"), pl.col("available_at")),
        n_notes=pl.len().cast(pl.Int64),
    )
    windows = windows.join(documents, on="index", how="left", maintain_order="left")
    ends = _convert_from_microseconds(windows["end_time"], batch.timeline.schema["cutoff"])
    keys = batch.keys[windows["row"]].with_columns(
        window=windows["window"], window_end=ends, n_notes=windows["n_notes"].fill_null(0)
    )
    timeline = batch.timeline[windows["row"]].with_columns(cutoff=ends)
    return Batch(keys, windows["text"].fill_null(""), windows[NOTES_COLUMN], timeline)


def _split_by_weight(rows: pl.DataFrame, weights: pl.Series, max_weight: int) -> Iterator[pl.DataFrame]:
    """Yield consecutive slices of `rows` whose `weights` sum to about `max_weight`."""
    slice_ids = weights.to_numpy().cumsum(dtype=np.int64) // max_weight
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(slice_ids)) + 1).tolist(), len(rows)]):
        yield rows[start:stop]


def _convert_to_microseconds(times: pl.Series) -> pl.Series:
    """Convert datetimes, or numbers of hours, to integers, which compare exactly."""
    if times.dtype.is_float():
        return (times * _MICROSECONDS_PER_HOUR).round().cast(pl.Int64)
    return times.dt.epoch("us")


def _convert_from_microseconds(microseconds: pl.Series, dtype: pl.DataType) -> pl.Series:
    return microseconds / _MICROSECONDS_PER_HOUR if dtype.is_float() else microseconds.cast(dtype)
