"""Tests of indexing and displaying a Dataset."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

from clinical_topics.data import read_batches, read_dataset
from clinical_topics.errors import InputError

NOTES = pl.DataFrame(
    {
        "visit": ["V901", "V901", "V902", "V903", "V904"],
        "patient_id": ["P701", "P701", "P701", "P702", "P703"],
        "hour": [1, 2, 3, 30, 5],
        "age": [70, 70, 71, None, 300],
        "label": [1, 1, 0, 1, 0],
        "text": ["zebrafinch", "again", "cough", "late", "rash"],
    }
)
DATASET = read_dataset(NOTES, unit="visit", time="hour", time_format="hours", cutoff="24")
MASK = [True, False, True, False]


def list_rows(dataset):
    columns = (dataset.ids, dataset.texts, dataset.groups, dataset.hours_to_cutoff)
    return list(zip(*columns, dataset.labels.values.tolist(), dataset.covariates.rows(), strict=True))


@pytest.mark.parametrize(
    ("index", "expected_indices"),
    [
        (1, [1]),
        (np.int64(-1), [3]),
        (slice(1, 3), [1, 2]),
        (slice(None, None, -2), [3, 1]),
        ([3, 0], [3, 0]),
        ([], []),
        (range(2), [0, 1]),
        (np.array([2, -1]), [2, 3]),
        (pl.Series([2, 0], dtype=pl.UInt32), [2, 0]),
        (pd.Series([2, 0], index=[7, 8]), [2, 0]),
        (pd.Series([2, 0], dtype="Int64"), [2, 0]),
        (MASK, [0, 2]),
        (np.array(MASK), [0, 2]),
        (pl.Series(MASK), [0, 2]),
        (pd.Series(MASK, index=[3, 2, 1, 0]), [0, 2]),
        (pl.Series([True, None, False, True]), [0, 3]),
        (pd.Series([True, None, False, True], dtype="boolean"), [0, 3]),
        (pd.Series([True, None, False, True], dtype="bool[pyarrow]"), [0, 3]),
    ],
)
def test_getitem_any_index_type_keeps_fields_aligned(index, expected_indices):
    rows = list_rows(DATASET)
    assert list_rows(DATASET[index]) == [rows[row_index] for row_index in expected_indices]


def test_getitem_without_optional_fields_keeps_them_absent():
    subset = read_dataset(NOTES["text",], with_labels=False)[1:3]
    assert subset.ids.to_list() == [2, 3]
    assert (subset.groups, subset.labels, subset.source.attrition) == (None, None, None)
    assert subset.covariates.width == 0


@pytest.mark.parametrize("index", [4, [0, 9], MASK[:3], pl.Series([*MASK, True])])
def test_getitem_out_of_range_index_raises(index):
    with pytest.raises(IndexError):
        DATASET[index]


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ("text", "integers or Booleans"),
        (["V901"], "To select by id"),
        ([0.0], "integers or Booleans"),
        (True, "integers or Booleans"),
        ((0, 1), "integers or Booleans"),
        (np.ones((4, 1), bool), "one-dimensional"),
        (pl.Series([0, None]), "integers or Booleans"),
        ([1, 0, 1, 0], "twice"),
    ],
)
def test_getitem_invalid_index_raises(index, message):
    with pytest.raises(InputError, match=message):
        DATASET[index]


def test_getitem_subset_records_selection_in_source():
    source = replace(DATASET, source=replace(DATASET.source, shipped_task="los-48h"))[:3].source
    assert source.attrition.rows() == [
        *DATASET.source.attrition.rows(),
        ("Subset selected by the analyst", 2, 1, 3),
    ]
    assert source.shipped_task is None
    assert source.methods == f"{DATASET.source.methods} The analyst selected a subset of the encounters."
    assert source.cautions == {
        "Ages below 0 or over 120, read as unknown (counted before the subset was selected)": 1
    }


def test_getitem_repeated_selection_is_recorded_once():
    source = DATASET[:3][1:].source
    expected = DATASET[1:3].source
    assert source.attrition.equals(expected.attrition)
    assert replace(source, attrition=None) == replace(expected, attrition=None)


def test_getitem_permutation_keeps_source():
    assert DATASET[::-1].source is DATASET.source


def test_repr_contains_no_note_text_or_ids():
    batches = read_batches(NOTES, keep="patient_id")
    classes = read_dataset(NOTES, labels="visit", label_separator="none").labels
    objects = (DATASET, DATASET.source, classes, batches, *batches)
    for display in (*map(repr, objects), DATASET._repr_html_()):
        assert not any(value in display for value in ("zebrafinch", "V90", "P70"))
    assert repr(DATASET) == "Dataset(source: DataFrame, encounters: 4, patients: 3, labels: 1 (binary))"


def test_repr_html_escapes_source_and_states_synthetic():
    source = replace(DATASET.source, name="<script>.csv", synthetic=True)
    display = replace(DATASET, source=source)._repr_html_()
    assert "<td>&lt;script&gt;.csv</td>" in display
    assert "<th>synthetic</th><td>yes</td>" in display
