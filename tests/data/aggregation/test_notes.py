"""Tests of joining notes by encounter, applying cut-offs and matching outcomes."""

from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clinical_topics.data import read_batches, read_dataset
from clinical_topics.data.aggregation import concatenation
from clinical_topics.errors import InputError

NOTES = """note_id,encounter,patient_id,written,care_unit,text
1,007,a,2024-03-01 18:00,ICU,second
2,7,b,2024-03-01 09:00,Ward,other
3,007,A,2024-03-01 09:00,ED,first
4,007,,2024-03-02 08:01,ICU,late
5,007,a,,ICU,untimed
6,,c,2024-03-01 09:00,Ward,no encounter
7,8,c,2024-03-02,Ward,dated on the day
8,9,d,2024-03-01 09:00,Ward,no outcome
9,007,a,2024-03-02 08:00,ICU,on time
10,7,b,2024-03-01 10:00,Ward,
11,10,e,2024-03-01 09:00,Ward,no cut-off
"""
OUTCOMES = """Encounter,admitted,Age,died
55,2024-03-01 08:00,50,no
8,2024-03-01 08:00,80,no
7,2024-03-01 08:00,70,
007,2024-03-01 08:00,60,yes
10,,40,no
"""


@pytest.fixture
def read_notes(tmp_path):
    def save_and_read(notes=NOTES, outcomes=OUTCOMES, reader=read_dataset, **options):
        (tmp_path / "notes.csv").write_text(notes)
        (tmp_path / "outcomes.csv").write_text(outcomes)
        defaults = {"unit": "encounter", "time": "written", "cutoff": "admitted", "cutoff_hours": 24}
        defaults |= {"labels_file": tmp_path / "outcomes.csv"}
        defaults |= {"labels": ["died"]} if reader is read_dataset else {}
        return reader(tmp_path / "notes.csv", **defaults | options)

    return save_and_read


NOTES_ONLY = {"labels_file": None, "cutoff": None, "cutoff_hours": None}


def test_read_dataset_unit_joins_notes_before_cutoff_in_time_order(read_notes):
    dataset = read_notes()
    assert dataset.ids.to_list() == ["007", "7", "8", "10"]
    assert dataset.texts.to_list() == ["first\n\nsecond\n\non time", "other", "", ""]
    assert dataset.groups.to_list() == ["a", "b", "c", "e"]
    assert str(dataset.labels.values.ravel().tolist()) == "[1.0, nan, 0.0, 0.0]"
    assert dataset.hours_to_cutoff.to_list() == [0, 23, None, None]
    assert dataset.covariates.to_dict(as_series=False) == {
        "written": ["2024-03-01 09:00", "2024-03-01 09:00", "2024-03-02", "2024-03-01 09:00"],
        "care_unit": ["ED", "Ward", "Ward", "Ward"],
        "admitted": [*["2024-03-01 08:00"] * 3, None],
        "age": [60, 70, 80, 40],
        "n_notes": [3, 1, 0, 0],
    }


def test_read_batches_timeline_has_patient_start_and_cutoff(read_notes):
    start = datetime(2024, 3, 1, 8)
    expected = [*((patient, start, start + timedelta(hours=24)) for patient in "abc"), ("e", None, None)]
    batches = read_notes(reader=read_batches, batch_size=3)
    assert pl.concat(batch.timeline for batch in batches).rows() == expected
    assert read_notes()[1:].timeline.rows() == expected[1:]


def test_read_dataset_exclusions_appear_in_attrition_and_warnings(read_notes):
    source = read_notes().source
    assert source.attrition.rows() == [
        ("All notes in notes.csv", 5, 5, 11),
        ("Notes with an encounter", 5, 5, 10),
        ("Notes matched in outcomes.csv", 4, 4, 9),
        ("Notes that are not empty", 4, 4, 8),
        ("Notes with a cut-off", 4, 4, 7),
        ("Notes with a time", 4, 4, 6),
        ("Notes known by the cut-off", 4, 4, 4),
        ("Encounters with at least one note", 2, 2, 4),
    ]
    assert source.cautions == {
        "Notes with a date alone or 00:00, read as the end of that day": 1,
        "Encounters excluded because outcomes.csv does not have them": 1,
        "Encounters of outcomes.csv excluded because they are not in the input": 1,
        "Encounters kept apart whose ids differ only in leading zeros, case or spaces": 1,
    }
    assert "known by 24 hours after admitted" in source.description
    assert source.settings["labels_file"] == "outcomes.csv"


def test_read_batches_unit_matches_read_dataset(read_notes, monkeypatch):
    monkeypatch.setattr(concatenation, "BATCH_SIZE", 2)
    batches = list(read_notes(reader=read_batches, batch_size=1, keep=["patient_id,n_notes,died"]))
    assert [batch.texts.item() for batch in batches] == read_notes().texts.to_list()
    assert batches[0].keys.rows() == [("007", "a", 3, "yes")]


def test_read_dataset_without_cutoff_uses_every_note_and_warns(read_notes):
    dataset = read_notes(cutoff=None, cutoff_hours=None)
    assert dataset.texts[0].split("\n\n") == ["first", "second", "on time", "late", "untimed"]
    assert dataset.hours_to_cutoff is None
    [warning] = [warning for warning in dataset.source.warnings if warning.code == "no_cutoff"]
    assert (warning.count, warning.patient_count) == (8, 4)
    assert warning.message == "Notes used with no cut-off, so that they may tell of the outcome"


def test_read_dataset_column_named_cutoff_applies_by_default(read_notes):
    outcomes = OUTCOMES.replace("admitted", "Cut-off").replace("08:00", "12:00")
    assert read_notes(outcomes=outcomes, cutoff=None, cutoff_hours=None).texts[0] == "first"
    assert "late" in read_notes(outcomes=outcomes, cutoff="none", cutoff_hours=None).texts[0]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"cutoff": "2024-03-01 12:00", "cutoff_hours": None}, "first"),
        ({"cutoff": "2024-03-02", "cutoff_hours": None}, "first\n\nsecond"),
        ({"cutoff": "2024-03-02", "cutoff_hours": -6.5}, "first"),
    ],
)
def test_read_dataset_fixed_date_cutoff_applies_to_every_unit(read_notes, options, expected):
    assert read_notes(**options).texts[0] == expected


def test_read_dataset_label_and_cutoff_on_any_row_apply_to_unit(read_notes):
    notes = "encounter,written,signed,cutoff,died,text\n"
    notes += "1,1,30,,,signed late\n1,2,,24,,a\n1,3,4,24,1,b\n2,0,0,24,0,c"
    dataset = read_notes(notes, **NOTES_ONLY, time=["written,signed"], time_format="hours")
    assert (dataset.texts.to_list(), dataset.labels.values.tolist()) == (["a\n\nb", "c"], [[1], [0]])
    assert (dataset.hours_to_cutoff.to_list(), dataset.source.unused_columns) == ([20, 24], ())


def test_read_dataset_without_unit_keeps_one_document_per_row(read_notes):
    dataset = read_notes(outcomes="note_id,died\n9,1\n1,0\n", unit=None, cutoff="2024-03-01")
    assert (dataset.ids.to_list(), dataset.texts.to_list()) == (["1", "9"], ["second", ""])


def test_read_dataset_group_from_unit_or_labels_file_sets_groups(read_notes):
    notes = "id,text\n1,a\n2,b\n1,c\n3,d\n"
    options = {"unit": "id", "time": None, "cutoff": None, "cutoff_hours": None}
    dataset = read_notes(notes, "id,mrn,died\n2,x,0\n1,y,1\n", group="mrn", **options)
    assert (dataset.texts.to_list(), dataset.groups.to_list()) == (["a\n\nc", "b"], ["y", "x"])
    assert (
        read_notes(f"doc_{notes}", "doc_id,died\n2,0\n1,1\n", **options | {"unit": "doc_id"}).texts[1] == "b"
    )
    assert read_notes(notes, "id,died\n2,0\n1,1\n", group="id", **options).groups.to_list() == ["1", "2"]
    assert read_notes(notes, "id,px,died\n2,x,0\n1,y,1\n", **options).source.unused_columns == ("px",)


def test_read_dataset_typed_columns_join_like_text(tmp_path):
    times = [datetime(2024, 3, 1, hour, tzinfo=UTC) for hour in (9, 15, 9)]
    notes = {"hadm": [1.0, 1.0, 2.0], "at": times, "labels": [["x"], ["x"], []], "text": list("abc")}
    pl.DataFrame(notes).write_parquet(path := tmp_path / "notes.parquet")
    dataset = read_dataset(
        path, unit="hadm", time="at", cutoff="2024-03-01 09:00", time_zone="America/Denver"
    )
    assert (dataset.ids.to_list(), dataset.hours_to_cutoff.to_list()) == (["1", "2"], [1, 7])
    assert dataset.labels.values.tolist() == [[1], [0]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"notes": NOTES.replace("9,007,a", "9,007,z")}, "Row 1 of notes.csv and row 9 .* two patients"),
        ({"notes": NOTES.replace("9,007,a", "9,007,z"), "group": "none"}, "two patients"),
        (
            {"outcomes": "encounter,admitted,patient_id,died\n7,,z,1\n"},
            "row 1 of outcomes.csv .* two patients",
        ),
        ({"notes": NOTES.replace("7,8,c", "7,8,")}, "Row 7 of notes.csv has no patient"),
        ({"notes": NOTES.replace("10,7,b", "9,7,b")}, "Rows 9 and 10 have the same id"),
        ({"notes": NOTES.replace(",9,d", ",1.2E+11,d")}, "Row 8 .* digits may be lost"),
        ({"notes": NOTES.replace("18:00", "18:00 EST")}, "In notes.csv: Row 1 .* not a date"),
        ({"outcomes": OUTCOMES.replace("08:00", "08:00Z")}, "'written' and 'admitted'.* --time-zone"),
        ({"outcomes": OUTCOMES + "7,,1,no\n"}, "In outcomes.csv: Rows 3 and 6 have the same id"),
        ({"outcomes": OUTCOMES.replace("yes", "maybe"), "labels": ["died,Age"]}, "Row 4 of column 'died'"),
        ({"outcomes": OUTCOMES.replace("Encounter", "csn")}, "needs one column named 'encounter'"),
        ({"unit": None}, "needs one column named 'note_id'.* --unit"),
        ({"outcomes": OUTCOMES.replace("2024", "2124")}, "Row 1 of notes.csv .* 75 years before"),
        ({"time": None}, "needs each note's time"),
        ({"cutoff": None}, "--cutoff-hours counts from"),
        ({"cutoff": "24h"}, "neither a date .* --cutoff-hours 24"),
        ({"cutoff": "written"}, "two times in 'written'"),
        ({"cutoff_hours": float("nan")}, "takes a number"),
        ({"unit": "text"}, "holds the notes"),
        ({**NOTES_ONLY, "labels": ["care_unit"]}, "Rows 1 and 3 .* differ in column 'care_unit'"),
        ({"reader": read_batches, "keep": ["written"]}, "differ in column 'written'"),
    ],
)
def test_read_dataset_invalid_aggregation_raises(read_notes, options, message):
    with pytest.raises(InputError, match=message):
        read_notes(**options)


START = datetime(2024, 3, 9, tzinfo=UTC)
TIMESTAMPS = st.integers(0, 96).map(lambda half_hours: START + timedelta(minutes=30 * half_hours))
STYLES = st.sampled_from(["exact", "offset", "date", "blank"])


def format_timestamp(timestamp, style):
    if style == "offset":
        return timestamp.astimezone(timezone(-timedelta(hours=3, minutes=45))).isoformat()
    return {"exact": f"{timestamp:%Y-%m-%d %H:%M}", "date": f"{timestamp:%d %b %Y}", "blank": None}[style]


@settings(derandomize=True, database=None, deadline=None, max_examples=20)
@given(
    notes=st.lists(st.tuples(st.integers(0, 2), TIMESTAMPS, STYLES), min_size=8, max_size=30),
    starts=st.lists(st.tuples(TIMESTAMPS, STYLES), min_size=3, max_size=3),
    hours=st.integers(-6, 24),
)
def test_read_dataset_random_times_drop_late_notes_and_keep_early_ones(
    tmp_path_factory, notes, starts, hours
):
    rows = [
        (unit, format_timestamp(*time), format_timestamp(*starts[unit]), str(index))
        for index, (unit, *time) in enumerate(notes)
    ]
    path = tmp_path_factory.mktemp("window") / "notes.csv"
    pl.DataFrame(rows, ["unit", "at", "start", "text"], orient="row").write_csv(path)
    options = {"unit": "unit", "time": "at", "cutoff": "start", "cutoff_hours": hours, "time_zone": "UTC"}
    dataset = read_dataset(path, with_labels=False, **options)
    used_notes = {
        int(index): int(unit)
        for unit, text in zip(dataset.ids, dataset.texts, strict=True)
        for index in text.split()
    }
    assert len(used_notes) == dataset.source.attrition["notes"][-1] == dataset.covariates["n_notes"].sum()
    for index, (unit, timestamp, style) in enumerate(notes):
        start, start_style = starts[unit]
        if timestamp > start + timedelta(hours=hours) or "blank" in (style, start_style):
            assert index not in used_notes
            continue
        imprecise_days = (style == "date" or f"{timestamp:%H%M}" == "0000") + (start_style == "date")
        if timestamp + timedelta(days=imprecise_days) <= start + timedelta(hours=hours):
            assert used_notes[index] == unit


def test_read_dataset_minutes_with_ambiguous_thousands_separator_raises(read_notes):
    notes = "encounter;written;text\n7;950;early\n8;2.880;late\n"
    with pytest.raises(InputError, match=r"Row 2 of column 'written' .* thousands or decimals"):
        read_notes(notes, time_format="minutes", cutoff="1440", cutoff_hours=None)


def test_read_dataset_time_varying_covariate_ignores_late_notes(read_notes):
    notes = "encounter,written,sex,insurance,text\n7,2024-03-01 09:00,,,a\n7,2024-03-09 09:00,F,Hospice,b\n"
    covariates = read_notes(notes + "007,2024-03-09 09:00,M,Private,c\n8,,,,\n").covariates
    assert covariates["sex", "insurance"].rows() == [("F", None), ("M", "Private"), (None, None)]


def test_read_dataset_note_with_incomplete_times_warns(read_notes):
    notes = "encounter,written,signed,text\n7,2024-03-01 09:00,,draft\n7,,,untimed\n"
    dataset = read_notes(
        notes + "007,2024-03-01 09:00,2024-03-09 09:00,late\n8,,,\n", time=["written", "signed"]
    )
    assert dataset.texts.to_list() == ["draft", "", ""]
    assert [warning.count for warning in dataset.source.warnings if warning.code == "incomplete_times"] == [1]


def test_notes_of_joined_documents_count_characters_in_time_order():
    texts = ["late", "fièvre 🙂", "", "other", "dropped"]
    table = pl.DataFrame(
        {"note_id": list("abcde"), "visit": [1, 1, 1, 2, 1], "hour": [5, 2, 3, 1, 30], "text": texts}
    )
    options = {"unit": "visit", "time": "hour", "time_format": "hours", "cutoff": "24"}
    dataset = read_dataset(table, with_labels=False, **options)
    assert [tuple(note.values()) for note in dataset.notes[0]] == [(0, 8, "b", 2.0), (10, 14, "a", 5.0)]
    assert dataset.notes[1].to_list() == [{"start": 0, "end": 5, "note_id": "d", "available_at": 1.0}]
    assert read_dataset(table, with_labels=False).notes is None
