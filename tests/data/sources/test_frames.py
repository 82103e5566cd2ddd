"""Tests of reading pandas and Polars DataFrames."""

import uuid
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal, assert_series_equal

from clinical_topics.data import read_auxiliary_table, read_batches, read_dataset
from clinical_topics.data.sources.mentions import read_mentions_file
from clinical_topics.errors import InputError

NOTE_MARKER = "zebrafinch"
NOTES = pd.DataFrame(
    {
        "doc_id": [5, 3, 9],
        "patient_id": ["a", "a", "b"],
        "text": [f"<p>{NOTE_MARKER}</p>", None, "Cough"],
        "label": [1, 0, np.nan],
        "Age": [61.5, np.nan, 80],
    }
)
PANDAS_FRAMES = {
    "default": NOTES,
    "named index": NOTES.set_index("doc_id"),
    "named range index": NOTES.drop(columns="doc_id").set_axis(pd.RangeIndex(10, 16, 2, name="doc_id")),
    "multi-index": NOTES.set_index(["patient_id", "doc_id"]),
    "index that is also a column": NOTES.set_index("doc_id", drop=False),
    "shuffled index": NOTES.iloc[[2, 0, 1]].drop(columns="patient_id"),
    "repeated index": NOTES.set_axis([0, 0, 1]).drop(columns="patient_id"),
    "nullable": NOTES.convert_dtypes(),
    "arrow": NOTES.convert_dtypes(dtype_backend="pyarrow"),
    "object": NOTES.astype(object),
    "categorical": NOTES.astype("category").assign(ward=pd.Categorical(["ICU", None, "ED"])),
    "mixed nulls": NOTES.assign(label=pd.Series([True, False, pd.NA], dtype=object), x=[None, np.nan, "a"]),
    "lists": NOTES.assign(label=[["a", "b"], np.array(["b"]), None]),
    "times": NOTES.assign(at=pd.date_range("2024-03-01", periods=3, tz="Europe/Paris"), on=date(2024, 3, 1)),
    "unsafe names": NOTES.assign(**{" ward ": "ICU", "*": 1, "": 2}),
}


def assert_datasets_equal(actual, expected):
    assert_series_equal(actual.ids, expected.ids)
    assert_series_equal(actual.texts, expected.texts)
    assert_frame_equal(pl.DataFrame(actual.groups), pl.DataFrame(expected.groups))
    assert_frame_equal(actual.covariates, expected.covariates)
    assert (actual.labels.kind, actual.labels.names) == (expected.labels.kind, expected.labels.names)
    np.testing.assert_array_equal(actual.labels.values, expected.labels.values)
    assert actual.source == replace(expected.source, name="DataFrame")


@pytest.mark.parametrize("name", PANDAS_FRAMES)
def test_read_dataset_pandas_frame_equals_parquet_file(tmp_path, name):
    frame = PANDAS_FRAMES[name]
    frame.to_parquet(tmp_path / "notes.parquet")
    assert_datasets_equal(read_dataset(frame), read_dataset(tmp_path / "notes.parquet"))


@pytest.mark.parametrize("is_lazy", [False, True])
def test_read_dataset_polars_frame_equals_parquet_file(tmp_path, is_lazy):
    frame = pl.from_pandas(NOTES).with_columns(pl.col("text").cast(pl.Categorical))
    frame.write_parquet(tmp_path / "notes.parquet")
    dataset = read_dataset(frame.lazy() if is_lazy else frame, labels="label")
    assert dataset.texts.to_list() == [NOTE_MARKER, "", "Cough"]
    assert_datasets_equal(dataset, read_dataset(tmp_path / "notes.parquet", labels=["label"]))


def test_read_batches_pandas_frame_yields_every_row():
    batches = read_batches(NOTES, keep="patient_id", batch_size=2)
    assert [batch.keys.rows() for batch in batches] == [[(5, "a"), (3, "a")], [(9, "b")]]


def test_read_dataset_lazy_frame_with_unstable_order_keeps_texts_with_their_units():
    notes = pl.LazyFrame({"visit": range(200), "text": [f"note {index}" for index in range(200)]})
    shuffled_notes = notes.map_batches(lambda frame: frame.sample(fraction=1, shuffle=True))
    dataset = read_dataset(shuffled_notes, unit="visit", with_labels=False)
    assert dataset.texts.to_list() == [f"note {visit}" for visit in dataset.ids]


def test_read_dataset_later_change_to_frame_does_not_affect_dataset():
    frame = NOTES.copy()
    dataset = read_dataset(frame)
    frame.loc[0, ["doc_id", "Age"]] = 0
    assert (dataset.ids[0], dataset.covariates["age"][0]) == (5, 61.5)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, "007", "A3"], ["1", "007", "A3"]),
        ([2**70, 2**70 + 1, 1], [str(2**70), str(2**70 + 1), "1"]),
        ([2**60 + 1, 2.5, 1], [str(2**60 + 1), "2.5", "1"]),
        ([uuid.UUID(int=n) for n in range(3)], [str(uuid.UUID(int=n)) for n in range(3)]),
    ],
)
def test_read_dataset_object_ids_without_arrow_type_become_text(values, expected):
    assert read_dataset(NOTES.assign(doc_id=pd.Series(values, dtype=object))).ids.to_list() == expected


@pytest.mark.parametrize(
    "values",
    [
        pd.Series([True, "no", None], dtype=object),
        pd.Series([1, False, pd.NA], dtype=object),
        pd.Categorical([1, 0, None]),
        pd.arrays.SparseArray([1, 0, np.nan]),
    ],
)
def test_read_dataset_pandas_flag_types_give_binary_label(values):
    np.testing.assert_array_equal(
        read_dataset(NOTES.assign(label=values)).labels.values, [[1], [0], [np.nan]]
    )


def test_read_dataset_interval_categories_become_text():
    dataset = read_dataset(NOTES.assign(band=pd.cut(NOTES["Age"], [0, 65, 120])))
    assert dataset.covariates["band"].to_list() == ["(0, 65]", None, "(65, 120]"]


def test_read_dataset_integer_column_names_are_named_by_strings():
    frame = pd.DataFrame([["Fever", 1, 0], ["Cough", 0, 1]])
    assert read_dataset(frame, text="0", labels=["1", "2"]).labels.values.tolist() == [[1, 0], [0, 1]]


def test_read_dataset_labels_accept_pandas_index():
    frame = pd.DataFrame({"text": ["Fever", "Cough"], "aki": [1, 0], "sepsis": [0, 1]})
    assert read_dataset(frame, labels=frame.columns[1:]).labels.names == ("aki", "sepsis")


@pytest.mark.parametrize("time_zone", ["America/New_York", timezone(timedelta(hours=5, minutes=30))])
@pytest.mark.parametrize("convert", [lambda frame: frame, lambda frame: frame.astype(object)])
def test_read_dataset_labels_frame_with_other_time_zone_applies_cutoff(time_zone, convert):
    times = pd.to_datetime(["2024-03-01 11:00Z", "2024-03-01 13:00Z", "2024-03-01 09:00Z"])
    notes = pd.DataFrame({"visit": [1, 1, 2], "at": times.tz_convert(time_zone), "text": ["a", "late", "b"]})
    outcomes = pd.DataFrame({"visit": [2, 1], "died": [0, 1], "cutoff": pd.Timestamp("2024-03-01 12:00Z")})
    labels_frame = convert(outcomes.set_index("visit"))
    dataset = read_dataset(convert(notes), unit="visit", time="at", labels_file=labels_frame, labels="died")
    assert (dataset.texts.to_list(), dataset.hours_to_cutoff.to_list()) == (["a", "b"], [1, 3])
    assert dataset.labels.values.tolist() == [[1], [0]]
    assert dataset.source.settings["labels_file"] == "labels DataFrame"


def test_read_dataset_object_column_of_dates_and_times_keeps_time_of_day():
    notes = pd.DataFrame({"at": [date(2024, 2, 1), datetime(2024, 3, 1, 13)], "text": ["early", "late"]})
    dataset = read_dataset(notes, time="at", cutoff="2024-03-01 14:00", with_labels=False)
    assert dataset.hours_to_cutoff[1] == 1


def test_read_auxiliary_table_frame_matches_ids():
    table = read_auxiliary_table(NOTES.set_index("doc_id"), pl.Series("doc_id", [9, 4, 5]), role="features")
    assert (table.name, table.row_indices.to_list(), table.unmatched_count) == (
        "features DataFrame",
        [2, None, 0],
        1,
    )


def test_read_mentions_file_frame_keeps_documents_without_mentions():
    frame = pd.DataFrame({"doc_id": [1, 2], "start": [0, None], "end": [5, None], "cui": ["C1", None]})
    mentions = read_mentions_file(frame, "doc_id")
    assert mentions.rows["doc_id", "start", "end", "cui"].rows() == [("1", 0, 5, "C1")]
    assert sorted(mentions.ids) == ["1", "2"]


MIXED_TIMES = [datetime(2024, 3, 1, 9, tzinfo=UTC), datetime(2024, 3, 1, 9), None]
INVALID_FRAMES = {
    "duplicate names": (pd.concat([NOTES, NOTES["label"]], axis=1), {}, "Columns 4 and 6 .* same name"),
    "names equal as text": (pd.DataFrame({"text": ["a"], 1: 0, "1": 0}), {}, "Columns 2 and 3 .* same name"),
    "multi-index columns": (pd.concat({"notes": NOTES}, axis=1), {}, "MultiIndex"),
    "lists among text": (NOTES.assign(label=[["a"], NOTE_MARKER, None]), {}, "'label' .* single values"),
    "lists of mixed types": (NOTES.assign(label=[[1, NOTE_MARKER], [], None]), {}, "'label' .* types differ"),
    "tokenized notes": (NOTES.assign(text=[[NOTE_MARKER]] * 3), {}, "'text' holds List values"),
    "surrogate": (NOTES.assign(text=pd.Series([f"{NOTE_MARKER}\ud800"] * 3, dtype=object)), {}, "Unicode"),
    "naive and aware times": (NOTES.assign(at=MIXED_TIMES), {"time": "at"}, "row 2 has none"),
    "durations": (NOTES.assign(at=pd.Timedelta(hours=1)), {"time": "at"}, "'at' holds Duration"),
    "rounded ids": (NOTES.assign(patient_id=[2.0**60, 1, 2]), {}, "digits may be lost"),
    "missing patient": (NOTES.assign(patient_id=["a", pd.NA, "b"]), {}, "Row 2 has no patient"),
    "no rows": (NOTES[:0], {}, "DataFrame has no rows"),
    "series": (NOTES["text"], {}, "DataFrame, not Series"),
    "list": ([NOTE_MARKER], {}, "DataFrame, not list"),
    "values as group": (NOTES, {"group": NOTES["patient_id"]}, "group.* not Series"),
    "values as labels": (NOTES, {"labels": [1, 0, 1]}, "labels.* not int"),
    "texts as labels": (NOTES, {"labels": NOTES["text"].dropna()}, "labels.* not Series"),
    "integer name": (NOTES, {"unit": 0}, "unit.* not int"),
    "polars objects": (pl.DataFrame({"text": "a", "id": pl.Series([object()])}), {}, "'id' holds Object"),
    "failing query": (pl.LazyFrame({"text": [NOTE_MARKER]}).cast(pl.Int64), {}, r"collect\(\)"),
}


@pytest.mark.parametrize("name", INVALID_FRAMES)
def test_read_dataset_invalid_frame_raises_without_note_text(name):
    frame, options, message = INVALID_FRAMES[name]
    with pytest.raises(InputError, match=message) as error:
        read_dataset(frame, **{"with_labels": "if present", **options})
    assert NOTE_MARKER not in str(error.value)
