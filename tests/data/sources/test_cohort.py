"""Tests of reading a cohort directory."""

from datetime import datetime, timedelta

import polars as pl
import pytest

from clinical_topics.data import read_batches, read_dataset
from clinical_topics.errors import InputError
from clinical_topics.storage import write_manifest


def make_time(hour):
    return datetime(2150, 1, 1) + timedelta(hours=hour)


@pytest.fixture
def cohort(tmp_path):
    stays = {"stay_id": [1, 2, 3], "subject_id": [7, 7, 8], "age": [60, 61, 90], "n_notes": [3, 0, 1]}
    stays["cutoff"] = [make_time(24)] * 3
    pl.DataFrame({**stays, "labels": [["Shock"], [], ["Shock", "Asthma"]]}).write_parquet(
        tmp_path / "stays.parquet"
    )
    notes = {
        "note_id": [9, 4, 5, 1],
        "stay_id": [1, 1, 1, 3],
        "available_at": [make_time(1), make_time(2), make_time(2), make_time(0)],
        "text": list("abcd"),
    }
    pl.DataFrame(notes).write_parquet(tmp_path / "notes.parquet", row_group_size=2)
    (tmp_path / "attrition.csv").write_text("step,stays,patients,notes\nAll,3,2,4\n")
    metadata = {"name": "task", "description": "A task", "task_kind": "multi-label", "synthetic": True}
    metadata |= {"unit": "stay", "database": "mimic3", "shipped_task": "los-48h", "methods": "Thus."}
    metadata |= {"settings": {}, "cautions": {"Odd stays": 2}, "caution_patients": {"Odd stays": 1}}
    write_manifest(tmp_path, "cohort", labels=["Shock", "Never seen", "Asthma"], **metadata)
    return tmp_path


def test_read_dataset_cohort_joins_notes_in_time_order(cohort):
    dataset = read_dataset(cohort)
    assert dataset.texts.to_list() == ["a\n\nb\n\nc", "", "d"]
    assert (dataset.ids.to_list(), dataset.groups.to_list()) == ([1, 2, 3], [7, 7, 8])
    assert dataset.labels.names == ("Shock", "Never seen", "Asthma")
    assert dataset.labels.values.tolist() == [[1, 0, 0], [0, 0, 0], [1, 0, 1]]
    assert dataset.covariates.columns == ["age", "n_notes"]
    source = dataset.source
    assert (source.name, source.unit, source.synthetic, source.attrition.shape) == (
        "task",
        "stay",
        True,
        (1, 4),
    )


def test_read_batches_cohort_yields_every_stay(cohort):
    batches = list(read_batches(cohort, keep=["age,stay_id"], batch_size=1))
    assert [batch.texts.item() for batch in batches] == ["a\n\nb\n\nc", "", "d"]
    assert batches[2].keys.to_dicts() == [{"stay_id": 3, "age": 90}]


def test_read_dataset_cohort_with_modified_file_raises(cohort):
    (cohort / "notes.parquet").write_bytes(b"")
    with pytest.raises(InputError, match="has changed"):
        read_dataset(cohort)


def test_read_dataset_cohort_keeps_metadata_and_hours_to_cutoff(cohort):
    dataset = read_dataset(cohort)
    source = dataset.source
    assert dataset.hours_to_cutoff.to_list() == [22, None, 24]
    assert (source.database, source.shipped_task, source.cautions) == ("mimic3", "los-48h", {"Odd stays": 2})


def test_read_dataset_cohort_by_note_id_has_one_row_per_note(cohort):
    [batch] = read_batches(cohort, unit="note_id", keep=["stay_id,subject_id,available_at"])
    assert batch.keys.rows() == [
        (9, 1, 7, make_time(1)),
        (4, 1, 7, make_time(2)),
        (5, 1, 7, make_time(2)),
        (1, 3, 8, make_time(0)),
    ]
    dataset = read_dataset(cohort, unit="note_id")
    assert (dataset.texts.to_list(), dataset.hours_to_cutoff.to_list()) == (list("abcd"), [23, 22, 22, 24])
    assert dataset.labels.values[:, 2].tolist() == [0, 0, 0, 1]
    assert (dataset.source.unit, dataset.source.shipped_task) == ("note", None)


def test_read_dataset_cohort_labels_file_replaces_task_labels(cohort, tmp_path_factory):
    labels_file = tmp_path_factory.mktemp("labels") / "labels.csv"
    labels_file.write_text("STAY_ID,delirium\n3,no\n001,yes\n99,no\n")
    dataset = read_dataset(cohort, labels_file=labels_file, labels=["delirium"])
    assert (dataset.ids.to_list(), dataset.labels.values.tolist()) == ([1, 3], [[1], [0]])
    assert (dataset.source.shipped_task, dataset.source.description) == (None, "")
    assert list(dataset.source.cautions.values()) == [2, 1, 1]
    assert dataset.source.attrition.row(-1)[1:] == (2, 2, 4)
    with pytest.raises(InputError, match=r"labels.csv has no column named 'labels'"):
        read_dataset(cohort, labels_file=labels_file)


def test_read_dataset_cohort_labels_file_cannot_change_times_or_omit_patients(cohort, tmp_path_factory):
    labels_file = tmp_path_factory.mktemp("labels") / "labels.csv"
    labels_file.write_text(
        "stay_id,label,available_at,hours_to_cutoff,px\n1,1,x,-9,a\n2,0,x,-9,\n3,0,x,-9,b\n"
    )
    hours = read_dataset(cohort).hours_to_cutoff
    assert read_dataset(cohort, labels_file=labels_file).hours_to_cutoff.equals(hours)
    with pytest.raises(InputError, match="Row 2 has no patient"):
        read_dataset(cohort, labels_file=labels_file, group="px")


@pytest.mark.parametrize("options", [{"unit": "subject_id"}, {"cutoff_hours": 6}, {"time": "available_at"}])
def test_read_dataset_cohort_with_aggregation_option_raises(cohort, options):
    with pytest.raises(InputError, match=f"--{next(iter(options)).replace('_', '-')}"):
        read_dataset(cohort, **options)


@pytest.mark.parametrize(("unit", "expected"), [("stay_id", (1, 1, 3)), ("note_id", (None, 1, 2))])
def test_getitem_cohort_subset_appends_attrition_step(cohort, unit, expected):
    source = read_dataset(cohort, unit=unit)[:2].source
    assert source.attrition.rows() == [("All", 3, 2, 4), ("Subset selected by the analyst", *expected)]
    assert source.shipped_task is None


def test_notes_of_stays_give_each_note_offsets_id_and_time(cohort):
    dataset = read_dataset(cohort)
    assert dataset.texts[0] == "a\n\nb\n\nc"
    assert [tuple(note.values()) for note in dataset.notes[0]] == [
        (0, 1, 9, make_time(1)),
        (3, 4, 4, make_time(2)),
        (6, 7, 5, make_time(2)),
    ]
    assert dataset.notes[1] is None
    assert dataset[[2]].notes[0].struct["note_id"].to_list() == [1]


def test_notes_with_note_unit_span_whole_documents(cohort):
    notes = read_dataset(cohort, unit="note_id").notes
    assert notes[1].to_list() == [{"start": 0, "end": 1, "note_id": 4, "available_at": make_time(2)}]
