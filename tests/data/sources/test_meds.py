"""Tests of MEDS datasets, their label files and their subject splits."""

from datetime import datetime, timedelta

import polars as pl
import pytest

from clinical_topics import train_classifier, write_predictions
from clinical_topics.data import read_batches, read_dataset
from clinical_topics.errors import InputError
from clinical_topics.study import plan_study, read_split

NOON = datetime(2020, 1, 1, 12)
DAY = timedelta(days=1)
SHARDS = {
    "train/0": [
        (1, None, "GENDER//F", None),
        (1, None, "NOTE//undated", "untimed"),
        (1, datetime(1950, 6, 1), "MEDS_BIRTH", None),
        (1, NOON, "NOTE//nursing", "first"),
        (1, NOON, "LAB//culture", "positive"),
        (1, NOON + DAY, "NOTE//nursing", "second"),
        (1, NOON + DAY + timedelta(microseconds=1), "NOTE//summary", "late"),
    ],
    "tuning/0": [(2, NOON, "NOTE//nursing", "other"), (4, NOON, "NOTE//nursing", "unlabelled")],
    "held_out/0": [(3, NOON + DAY, "NOTE//nursing", "after")],
}
LABEL_SHARDS = {
    "train/0": [(1, NOON + DAY, True), (1, NOON, False)],
    "train/1": [],
    "tuning/0": [(2, NOON, True)],
    "held_out/0": [(3, NOON, False)],
}
EVENT_SCHEMA = {"subject_id": pl.Int64, "time": pl.Datetime("us"), "code": pl.String, "text_value": pl.String}
LABEL_SCHEMA = {"subject_id": pl.Int64, "prediction_time": pl.Datetime("us"), "boolean_value": pl.Boolean}
OPTIONS = {"note_codes": "^NOTE//", "labels_file": "tasks/death"}
EXPECTED_TEXTS = ["", "first", "first\n\nsecond", "other"]


def write_shards(directory, shards, schema):
    for name, rows in shards.items():
        pl.DataFrame(rows, schema, orient="row").write_parquet(f"{directory}/{name}.parquet", mkdir=True)


@pytest.fixture(autouse=True)
def write_dataset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_shards("meds/data", SHARDS, EVENT_SCHEMA)
    write_shards("tasks/death", LABEL_SHARDS, LABEL_SCHEMA)
    splits = {"subject_splits": [(1, "train"), (2, "tuning"), (3, "held_out")]}
    write_shards("meds/metadata", splits, ["subject_id", "split"])
    (tmp_path / "meds/README.txt").write_text("Not a note.")


@pytest.mark.parametrize("directory", ["meds", "meds/data"])
def test_read_dataset_meds_labels_use_notes_up_to_and_including_prediction_time(directory):
    dataset = read_dataset(directory, **OPTIONS)
    assert dataset.texts.to_list() == EXPECTED_TEXTS
    assert dataset.ids[1] == "1/2020-01-01T12:00:00"
    assert dataset.groups.to_list() == ["3", "1", "1", "2"]
    assert (dataset.labels.names, dataset.labels.values.ravel().tolist()) == (("death",), [0, 0, 1, 1])
    assert dataset.timeline.row(2) == (1, None, NOON + DAY)
    assert [note["available_at"] for note in dataset.notes[2]] == [NOON, NOON + DAY]
    assert dataset.covariates["sex", "age", "n_notes"].row(2) == ("F", 69, 2)
    assert dataset.source.attrition["notes"].to_list() == [7, 6, 6, 5, 3, 3]


def test_read_batches_meds_note_serves_documents_in_several_batches():
    batches = list(read_batches("meds", batch_size=1, keep="subject_id,prediction_time", **OPTIONS))
    assert [batch.texts.item() for batch in batches] == EXPECTED_TEXTS
    assert batches[2].keys.row(0)[1:] == (1, NOON + DAY)


def test_read_dataset_meds_directory_of_tasks_gives_a_label_per_task():
    write_shards("tasks", {"sepsis": [(1, NOON, True), (4, NOON, False)]}, LABEL_SCHEMA)
    dataset = read_dataset("meds", **OPTIONS | {"labels_file": "tasks"})
    assert dataset.labels.names == ("death", "sepsis")
    assert str(dataset.labels.values.T.tolist()) == "[[0.0, 0.0, 1.0, 1.0, nan], [nan, 1.0, nan, nan, 0.0]]"
    assert (
        "death" not in read_dataset("meds", labels="sepsis", **OPTIONS | {"labels_file": "tasks"}).covariates
    )


def test_read_dataset_meds_categorical_labels_in_csv_are_classes(tmp_path):
    (tmp_path / "stay.csv").write_text(
        "SUBJECT_ID,prediction_time,categorical_value\n"
        "1,2020-01-01 12:00,short\n2,2020-01-02,long\n4,2020-01-02,medium\n"
    )
    dataset = read_dataset("meds", **OPTIONS | {"labels_file": "stay.csv"})
    assert (dataset.labels.kind, dataset.texts.to_list()) == ("multi-class", ["first", "other", "unlabelled"])


def test_read_dataset_meds_without_labels_has_a_row_per_note_or_unit():
    options = {"note_codes": "nursing", "with_labels": False}
    assert read_dataset("meds", **options).texts.to_list() == [
        "after",
        "first",
        "second",
        "other",
        "unlabelled",
    ]
    assert read_dataset("meds", unit="subject_id", **options).texts[1] == "first\n\nsecond"


def test_read_split_meds_directory_uses_subject_splits():
    assert read_split("meds", read_dataset("meds", **OPTIONS)).subsets.tolist() == [2, 0, 0, 1]


@pytest.mark.parametrize(
    ("shards", "options", "message"),
    [
        ({}, {"note_codes": None}, "nothing marks a note"),
        ({}, {"note_codes": "note"}, "No code in meds matches"),
        ({}, {"note_codes": "NOTE("}, "not a valid regular expression"),
        ({}, {"cutoff_hours": 24}, "--cutoff-hours does not apply"),
        ({}, {"labels_file": None}, "has no labels"),
        ({}, {"unit": "subject_id"}, "--unit does not apply"),
        ({}, {"labels_file": "meds/data"}, "lacks the column 'prediction_time'"),
        ({"death/2": [(2, NOON, False)]}, {}, "with another label"),
        ({"death/2": [(2, None, False)]}, {}, "Row 1 needs"),
        ({"other": [(9, NOON, False)]}, {"labels_file": "tasks"}, "no subjects in common"),
        ({"other": [(9, NOON, False)]}, {"labels_file": "tasks/other.parquet"}, "No subject_id"),
    ],
)
def test_read_dataset_invalid_meds_input_raises(shards, options, message):
    write_shards("tasks", shards, LABEL_SCHEMA)
    with pytest.raises(InputError, match=message):
        read_dataset("meds", **OPTIONS | options)


def test_train_classifier_meds_defaults_to_subject_splits(caplog):
    subjects = range(100)
    notes = [(subject, NOON, "NOTE//", f"{['cough', 'rash'][subject % 2]} {subject}") for subject in subjects]
    write_shards("large/data", {"0": notes}, EVENT_SCHEMA)
    write_shards("tasks", {"rash": [(subject, NOON, subject % 2 == 1) for subject in subjects]}, LABEL_SCHEMA)
    splits = [(subject, "train" if subject < 70 else "held_out") for subject in subjects]
    write_shards("large/metadata", {"subject_splits": splits}, ["subject_id", "split"])
    dataset = read_dataset("large", **OPTIONS | {"labels_file": "tasks/rash.parquet"})
    for split, expected_count in [(None, 70), ("none", 100)]:
        predictor = train_classifier(dataset, "tfidf", split=split)
        summary = write_predictions(predictor, dataset, f"scored-{split}", format="meds")
        assert f"{expected_count} rows have the subject_id of a training patient" in summary.description
    plan_study(dataset, ["tfidf"], 2)
    assert "ignore the subject splits of large" in caplog.text
