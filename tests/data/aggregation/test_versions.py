"""Tests of notes that are exported with their versions, and of the times that date them."""

from datetime import datetime

import polars as pl
import pytest

from clinical_topics.data import read_batches, read_dataset
from clinical_topics.errors import InputError

VERSIONS = pl.DataFrame(
    [
        (1, "a", 10, "2022-01-01 09:00", "2022-01-01 23:00", "Patient died."),
        (1, "a", 9, "2022-01-01 09:00", "2022-01-01 11:00", "Pneumonia, antibiotics started."),
        (1, "a", 1, "2022-01-01 09:00", "2022-01-01 09:00", "Possible pneumonia."),
        (1, "b", 1, "2022-01-01 10:00", "2022-01-01 10:00", "Cultures sent."),
        (2, "c", 1, "2022-01-01 10:00", "2022-01-01 13:00", "Well."),
    ],
    ["visit", "note_id", "revision_id", "created", "revision_dttm", "text"],
    orient="row",
)
OPTIONS = {"unit": "visit", "version": "revision_id", "time": "revision_dttm", "cutoff": "2022-01-01 12:00"}
EXPECTED = ["Cultures sent.\n\nPneumonia, antibiotics started.", ""]


def read_notes(notes=VERSIONS, **options):
    return read_dataset(notes, with_labels=False, **OPTIONS | options)


@pytest.mark.parametrize(
    "options",
    [{}, {"version": "revision_dttm", "time": None}, {"version": "revision_dttm", "time": "created"}],
)
def test_read_dataset_version_uses_last_version_before_cutoff(options):
    dataset = read_notes(**options)
    assert dataset.texts.to_list() == EXPECTED
    assert dataset.covariates["n_notes"].to_list() == [2, 0]
    assert dataset.source.attrition["step", "notes"].row(-2) == ("Notes in their last version", 2)


def test_read_dataset_version_without_unit_or_times_uses_highest_number():
    dataset = read_notes(VERSIONS.cast(pl.String), unit=None, time=None, cutoff=None)
    assert dataset.ids.to_list() == ["a", "b", "c"]
    assert dataset.texts.to_list() == ["Patient died.", "Cultures sent.", "Well."]


def test_read_dataset_version_numbers_against_time_order_follow_times():
    assert (
        read_notes(VERSIONS.with_columns(csn=100 - pl.col("revision_id")), version="csn").texts.to_list()
        == EXPECTED
    )


def test_read_batches_version_with_line_joins_chunks_of_one_version(tmp_path):
    chunks = VERSIONS.with_columns(pl.col("text").str.extract_all("..?")).explode("text")
    chunks = chunks.with_columns(line=pl.int_range(1, pl.len() + 1).over("note_id", "revision_id"))
    blank_note = chunks.head(1).with_columns(note_id=pl.lit("d"), line=None, text=None)
    chunks.vstack(blank_note).sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "notes.csv")
    batches = read_batches(tmp_path / "notes.csv", line="line", batch_size=1, **OPTIONS)
    assert {batch.keys.item(): batch.texts.item() for batch in batches} == dict(
        zip("12", EXPECTED, strict=True)
    )


def test_read_batches_all_versions_gives_time_of_each_successor():
    [batch] = read_batches(VERSIONS, all_versions=True, **OPTIONS)
    assert batch.texts[0] == f"Possible pneumonia.\n\n{EXPECTED[0]}"
    assert [note["superseded_at"] for note in batch.notes[0]] == [datetime(2022, 1, 1, 11), None, None]


@pytest.mark.parametrize(
    ("notes", "options", "message"),
    [
        (VERSIONS, {"version": None}, "same id .* --version"),
        (VERSIONS, {"version": None, "unit": "note_id"}, "--version revision_id"),
        (VERSIONS.with_row_index("row"), {"version": None, "id": "row"}, "--version revision_id"),
        (VERSIONS.drop("note_id"), {"version": None}, "--version revision_id"),
        (
            VERSIONS.drop("revision_id").with_row_index("csn"),
            {"version": None, "id": "csn"},
            "--version revision_dttm",
        ),
        (VERSIONS, {"time": "created"}, "when each version was saved"),
        (VERSIONS.drop("note_id"), {}, "--version needs --id"),
        (VERSIONS.with_columns(revision_id=pl.col("text")), {}, "numbers or times"),
        (pl.concat([VERSIONS, VERSIONS.head(1)]), {}, "Rows 1 and 6"),
    ],
)
def test_read_dataset_unresolved_versions_raises(notes, options, message):
    with pytest.raises(InputError, match=message):
        read_notes(notes, **options)


def test_read_dataset_version_none_joins_every_row():
    assert read_notes(VERSIONS.drop("note_id"), version="none").covariates["n_notes"].to_list() == [3, 0]


def test_read_dataset_note_edited_after_cutoff_warns():
    dataset = read_notes(VERSIONS.unique("note_id", keep="first"), version=None, time="created")
    [warning] = [warning for warning in dataset.source.warnings if warning.code == "late_edit"]
    assert warning.count == 2
    assert "revision_dttm" in warning.message


@pytest.mark.parametrize("time", ["note_datetime", "note_date,note_datetime", "note_datetime,note_date"])
def test_read_dataset_date_column_counts_only_where_datetime_is_null(time):
    notes = pl.DataFrame(
        [
            ("2022-01-01", None, "date alone"),
            ("2022-01-02", None, "date alone, on the day of the cut-off"),
            ("2022-01-02", "2022-01-02 07:00", "before the cut-off"),
            ("2022-01-02", "2022-01-02 09:00", "after the cut-off"),
        ],
        ["note_date", "note_datetime", "note_text"],
        orient="row",
    )
    dataset = read_dataset(notes, with_labels=False, time=time, cutoff="2022-01-02 08:00")
    assert dataset.texts.to_list() == ["date alone", "", "before the cut-off", ""]


def test_read_dataset_versions_that_share_a_time_raise_if_typical_and_otherwise_warn():
    def read_revisions(tied_count):
        rows = [
            (1, note, version, f"2022-01-01 09:0{1 if note < tied_count else version}", "text")
            for note in range(10)
            for version in (1, 2)
        ]
        columns = ["visit", "note_id", "revision_id", "revision_dttm", "text"]
        return read_notes(pl.DataFrame(rows, columns, orient="row"))

    with pytest.raises(InputError, match="9 of 10 revised notes"):
        read_revisions(9)
    assert [(each.code, each.count) for each in read_revisions(3).source.warnings] == [("tied_versions", 3)]
