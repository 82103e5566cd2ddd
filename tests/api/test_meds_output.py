"""MEDS output, checked by the `meds` and `meds-evaluation` packages."""

import json
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import meds
import numpy as np
import polars as pl
import pytest
from meds_evaluation.schema import PredictionSchema
from pyarrow.parquet import read_table
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import clinical_topics as ct
from clinical_topics.api.meds_output import name_label_files
from clinical_topics.cli import app
from helpers.timed_notes import TIME_OPTIONS, generate_timed_notes

NOTES = generate_timed_notes()
OPTIONS = TIME_OPTIONS | {"cutoff_hours": 12}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model():
    return ct.LDA(3, sweeps=20).fit(NOTES["text"])


def read_valid_events(directory):
    events = read_table(f"{directory}/data/0.parquet")
    codes = read_table(f"{directory}/{meds.code_metadata_filepath}")
    meds.DataSchema.validate(events)
    meds.CodeMetadataSchema.validate(codes)
    meds.DatasetMetadataSchema.validate(
        json.loads(Path(directory, meds.dataset_metadata_filepath).read_bytes())
    )
    events = pl.DataFrame(events)
    assert events.equals(events.sort("subject_id", "time", maintain_order=True))
    assert set(events["code"]) <= set(codes["code"].to_pylist())
    return events


def test_meds_events_equal_windows_at_their_ends(model):
    options = OPTIONS | {"window_hours": 6, "keep": "patient_id"}
    table = pl.read_parquet(ct.write_features(model, NOTES, "table.parquet", **options).path)
    summary = ct.write_features(model, NOTES, "meds", format="meds", **options)
    assert (summary.document_count, summary.empty_document_count) == (80, (table["n_tokens"] == 0).sum())
    events = read_valid_events("meds").sort("visit", "time", "code")
    expected = table.filter(pl.col("n_tokens") > 0).sort("visit", "window").cast({"patient_id": int})
    assert events["subject_id", "time"][::3].rows() == expected["patient_id", "window_end"].rows()
    assert events["code"][:3].to_list() == ["LDA//topic_0", "LDA//topic_1", "LDA//topic_2"]
    np.testing.assert_array_equal(events["numeric_value"], expected.select("^topic_.*$").to_numpy().ravel())


@pytest.mark.parametrize(
    ("options", "expected_hours"),
    [
        ({"unit": "visit", "cutoff": "2024-01-01 12:00"}, [12]),
        ({"unit": "visit", "cutoff": "2024-01-01 12:00", "time_zone": "Asia/Tokyo"}, [12]),
        ({"unit": "visit"}, [14]),
        ({"cutoff": "2024-01-01 12:00"}, [3, 9]),
    ],
)
def test_meds_events_are_timed_when_known(options, expected_hours):
    times = [datetime(2024, 1, 1, hour) for hour in (9, 3, 14)]
    notes = pl.DataFrame({"subject_id": 5, "visit": 1, "signed": times, "text": "Cough."})
    ct.write_features(
        ct.TFIDF().fit(["cough wheeze"] * 3), notes, "meds", format="meds", time="signed", **options
    )
    expected = [(5, datetime(2024, 1, 1, hour), "TFIDF//cough", 1) for hour in expected_hours]
    assert read_valid_events("meds")[:, :4].rows() == expected


def test_meds_events_of_meds_input_are_at_the_prediction_times(model):
    Path("input/data").mkdir(parents=True)
    events = NOTES.select(subject_id="patient_id", time="signed", code=pl.lit("NOTE"), text_value="text")
    events.sort("subject_id", "time").write_parquet("input/data/0.parquet")
    labels = NOTES.select(
        subject_id="patient_id",
        prediction_time=pl.col("admitted") + timedelta(hours=31),
        boolean_value="angina",
    ).unique(["subject_id", "prediction_time"])
    labels.write_parquet("angina.parquet")
    options = {"note_codes": "NOTE", "labels_file": "angina.parquet"}
    for window_options in {}, {"window_hours": 10_000}:
        ct.write_features(model, "input", "meds", format="meds", **options, **window_options)
        assert set(read_valid_events("meds")[:, :2].rows()) == set(labels[:, :2].rows())
    predictor = ct.train_classifier("input", "tfidf", **options)
    ct.write_predictions(predictor, "input", "scored", format="meds", **options)
    [path] = Path("scored").glob("*.parquet")
    assert set(pl.read_parquet(path)[:, :3].rows()) == set(labels.rows())


def test_meds_events_of_cohort_notes_have_their_patients_and_times():
    ct.write_database("mimic", patients=20)
    ct.build_cohort("mimic", "phenotypes-24h", "cohort")
    ct.fit_featurizer("cohort", ct.LDA(2, sweeps=5), output_directory="model")
    command = "featurize model cohort --unit note_id --keep subject_id --format meds --out meds"
    assert CliRunner().invoke(app, command.split(), catch_exceptions=False).exit_code == 0
    notes = pl.read_parquet("cohort/notes.parquet").join(
        pl.read_parquet("cohort/stays.parquet"), on="stay_id"
    )
    rows = set(read_valid_events("meds")["note_id", "subject_id", "time"].rows())
    assert len(rows) > 50 and rows <= set(notes["note_id", "subject_id", "available_at"].rows())


@pytest.mark.parametrize(
    ("notes", "options", "message"),
    [
        (NOTES.drop("patient_id"), OPTIONS, "integer patient id"),
        (NOTES.with_columns(patient_id=pl.format("Z{}", "patient_id")), OPTIONS, "integer patient id"),
        (NOTES, {}, "date and time of each note"),
        (NOTES.with_columns(signed=1), {"time": "signed", "time_format": "hours"}, "not of numbers"),
        (NOTES.with_columns(code=1), OPTIONS | {"keep": "code"}, "column 'code' of its own"),
        (NOTES, {"format": "omop"}, "table or meds"),
    ],
)
def test_meds_events_invalid_input_writes_nothing(model, tmp_path, notes, options, message):
    with pytest.raises(ct.InputError, match=message):
        ct.write_features(model, notes, "meds", **{"format": "meds"} | options)
    assert not list(tmp_path.iterdir())


def test_meds_evaluation_gives_our_auc():
    predictor = ct.TextClassifier(ct.TFIDF()).fit(NOTES["text"], NOTES.select("angina"))
    notes = generate_timed_notes(seed=1).with_columns(angina=pl.when(pl.col("visit") != 4).then("angina"))
    summary = ct.write_predictions(predictor, notes, "meds", format="meds", labels="angina", **OPTIONS)
    table = read_table("meds/angina.parquet")
    PredictionSchema.validate(table)
    dataset = ct.read_dataset(notes, labels="angina", **OPTIONS)
    dataset = dataset[(predictor.known_words(dataset.texts) > 0) & ~np.isnan(dataset.labels.values[:, 0])]
    assert summary.empty_document_count and len(table) == len(dataset) == 39 - summary.empty_document_count
    cutoffs = notes.select("patient_id", pl.col("admitted") + timedelta(hours=12))
    assert set(pl.DataFrame(table)["subject_id", "prediction_time"].rows()) <= set(cutoffs.rows())

    arguments = ["predictions_path=meds/angina.parquet", "output_file=scores.json"]
    subprocess.run([sys.executable, "-m", "meds_evaluation", *arguments], check=True)
    auc = json.loads(Path("scores.json").read_bytes())["samples_equally_weighted"]["roc_auc_score"]
    assert 0.5 < auc < 1
    assert auc == pytest.approx(
        roc_auc_score(dataset.labels.values, predictor.scores(dataset.texts)), abs=1e-9
    )


def test_meds_predictions_without_labels_say_so():
    predictor = ct.TextClassifier(ct.TFIDF()).fit(NOTES["text"], NOTES["visit"] % 3)
    summary = ct.write_predictions(predictor, NOTES, "meds", format="meds", **OPTIONS)
    assert "no true values of 3 label(s)" in summary.description
    table = read_table("meds/2.parquet")
    PredictionSchema.validate(table)
    assert "boolean_value" not in table.column_names


def test_name_label_files_gives_distinct_plain_names():
    names = name_label_files(["../A b", "a-B", "a b 2", "心"])
    assert list(names.values()) == ["a_b.parquet", "a_b-2.parquet", "a_b_2.parquet", "label.parquet"]
