"""Tests of how the readers find and parse ids, groups, labels and covariates."""

import numpy as np
import polars as pl
import pytest

from clinical_topics.data import read_batches, read_dataset
from clinical_topics.data.parsing import cells
from clinical_topics.errors import InputError


@pytest.fixture
def write_table(tmp_path):
    def save_columns(**columns):
        row_count = len(next(iter(columns.values())))
        pl.DataFrame({"text": ["note"] * row_count, **columns}).write_csv(tmp_path / "notes.csv")
        return tmp_path / "notes.csv"

    return save_columns


def test_read_dataset_unrecognized_patient_column_is_reported_as_unused(write_table):
    path = write_table(px=[1, 1, 2], label=[0, 1, 0], Split=["train"] * 3)
    assert read_dataset(path).source.unused_columns == ("px",)
    grouped = read_dataset(path, group="PX")
    ungrouped = read_dataset(path, group="none")
    assert (grouped.groups.to_list(), grouped.source.unused_columns) == (["1", "1", "2"], ())
    assert (ungrouped.groups, ungrouped.source.unused_columns) == (None, ())


def test_read_dataset_patient_id_spellings_share_one_group(write_table):
    spellings = ["7", "7 ", "7.0", "007", "\uff17", "Ab1", "aB1", "1200", "1,200", "70"]
    groups = read_dataset(write_table(patient_id=spellings), with_labels=False).groups
    assert groups.to_list() == ["7"] * 5 + ["Ab1"] * 2 + ["1200"] * 2 + ["70"]


def test_read_batches_without_id_column_numbers_rows(write_table):
    batches = list(read_batches(write_table(a=[5, 6, 7]), keep=["A"], batch_size=2))
    assert pl.concat(batch.keys for batch in batches).to_dict(as_series=False) == {
        "doc_id": [1, 2, 3],
        "a": ["5", "6", "7"],
    }


def test_read_dataset_labels_split_at_commas_unless_name_matches(write_table):
    path = write_table(**{"a": [0, 1], "b": [1, 0], "a,b": [0, 1], "c": [1, 0]})
    assert read_dataset(path, labels=["a,b"]).labels.names == ("a,b",)
    assert read_dataset(path, labels=["b, a", "c"]).labels.names == ("b", "a", "c")


def test_read_dataset_with_labels_false_skips_labels(write_table):
    dataset = read_dataset(write_table(labels=['["broken', "x"]), with_labels=False)
    assert (dataset.labels, dataset.covariates.width) == (None, 0)


def test_read_dataset_covariates_become_numbers_only_if_lossless(write_table):
    dataset = read_dataset(
        write_table(age=["61.5", "NA"], icd=["0389", "4280"], sex=["F", "M"]), with_labels=False
    )
    assert dataset.covariates.rows() == [(61.5, "0389", "F"), (None, "4280", "M")]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"id": ["a", "b", "a "]}, {}, "Rows 1 and 3 have the same id"),
        ({"id": ["a", " "]}, {}, "Row 2 has no id"),
        ({"subject_id": ["1", "NA"]}, {}, "Row 2 has no patient"),
        ({"subject_id": ["1", "1.23E+11"]}, {}, "digits may be lost"),
        ({"px": [1]}, {"group": "patient"}, "'patient' is missing .* text, px. Pass --group"),
        ({"px": [1]}, {"with_labels": True}, "It has: text, px. Pass --labels"),
        ({"px": [1]}, {"with_labels": True, "labels": ["text"]}, "holds the notes"),
        ({"cutoff": ["2024-01-31"]}, {}, "needs each note's time"),
        ({"px": [1]}, {"id": "text"}, "holds the notes"),
    ],
)
def test_read_dataset_invalid_key_columns_raises(write_table, columns, options, message):
    with pytest.raises(InputError, match=message):
        read_dataset(write_table(**columns), **{"with_labels": False, **options})


def test_read_batches_id_repeated_across_batches_raises(write_table):
    with pytest.raises(InputError, match="Rows 2 and 5"):
        list(read_batches(write_table(id=[1, 2, 3, 4, 2]), batch_size=2))


def test_read_dataset_ohsumed_has_expected_label_counts(shared_data):
    dataset = read_dataset(shared_data / "ohsumed" / "ohsumed.parquet")
    assert dataset.labels.values.shape == (13_929, 23)
    assert np.sum(dataset.labels.values) == 23_166
    assert dataset.source.unused_columns == ()


def test_read_dataset_with_labels_if_present_makes_labels_optional(write_table):
    assert read_dataset(write_table(a=[0, 1]), with_labels="if present").labels is None
    assert read_dataset(write_table(label=[0, 1]), with_labels="if present").labels.names == ("label",)


def test_read_dataset_covariate_synonyms_get_standard_names(write_table):
    path = write_table(AGE=["61,5", ">89", ""], Gender=["F", "f ", "M"], **{"Care Unit": ["3", "NA", "4"]})
    assert read_dataset(path, with_labels=False).covariates.to_dict(as_series=False) == {
        "age": [61.5, 90, None],
        "sex": ["F", "F", "M"],
        "care_unit": ["3", None, "4"],
    }
    age_bands = read_dataset(write_table(age=["60-69"]), with_labels=False)
    assert (age_bands.covariates.columns, list(age_bands.source.cautions.values())) == (["age (text)"], [1])


def test_read_dataset_column_named_age_text_is_not_age(write_table):
    extra_column = {"age (text)": ["old", "young"]}
    dataset = read_dataset(write_table(age=["300", "40"], **extra_column), with_labels=False)
    assert dataset.covariates["age"].to_list() == [None, 40]
    with pytest.raises(InputError, match="Rename"):
        read_dataset(write_table(age=["60-69", "40"], **extra_column), with_labels=False)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_read_dataset_document_over_size_limit_raises(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(cells, "MAX_DOCUMENT_BYTES", 10)
    frame = pl.DataFrame({"stay": [1, 2, 2], "text": ["a" * 10, "b" * 5, "c" * 5]})
    getattr(frame, f"write_{suffix}")(path := tmp_path / f"notes.{suffix}")
    assert len(read_dataset(path, with_labels=False)) == 3
    with pytest.raises(InputError, match="Document 2 is over the limit"):
        read_dataset(path, unit="stay", with_labels=False)


def test_read_dataset_out_of_range_age_is_null_and_warns(write_table):
    dataset = read_dataset(write_table(age=[-1, 0, 120, 300, None]), with_labels=False)
    assert dataset.covariates["age"].to_list() == [None, 0, 120, None, None]
    assert list(dataset.source.cautions.values()) == [2]


def test_read_dataset_blank_label_list_is_unknown_and_warns(write_table):
    dataset = read_dataset(write_table(labels=["a;b", "", "[]", "b"]), label_separator=";")
    assert str(dataset.labels.values.tolist()) == "[[1.0, 1.0], [nan, nan], [0.0, 0.0], [0.0, 1.0]]"
    assert list(dataset.source.cautions.values()) == [1]


@pytest.mark.parametrize(("index", "expected"), [("012", ()), ("011", ("column_1",))])
def test_read_dataset_index_column_is_reported_as_unused_only_if_repeated(tmp_path, index, expected):
    (tmp_path / "notes.csv").write_text(",text\n" + "".join(f"{number},a\n" for number in index))
    assert read_dataset(tmp_path / "notes.csv", with_labels=False).source.unused_columns == expected


@pytest.mark.parametrize("name", ["person_id", "MRN", "PAT_ID"])
def test_read_dataset_known_patient_column_sets_groups(write_table, name):
    dataset = read_dataset(write_table(**{name: ["1", "001", "2"]}), with_labels=False)
    assert dataset.groups.to_list() == ["1", "1", "2"]


def test_read_dataset_column_that_varies_within_unit_is_reported_as_unused(write_table):
    dataset = read_dataset(
        write_table(visit=[1, 1, 2], chart=["a", "b", "a"]), unit="visit", with_labels=False
    )
    assert dataset.source.unused_columns == ("chart",)
    assert dataset.source.varying_columns == ("chart",)
    assert dataset.covariates["chart"].to_list() == ["a", "a"]


def test_read_dataset_repeated_index_of_labels_file_is_reported_as_unused(write_table, tmp_path):
    (tmp_path / "labels.csv").write_text(",,id,label\n0,a,1,0\n1,a,2,1\n2,b,3,0\n")
    dataset = read_dataset(write_table(id=[1, 2, 3]), labels_file=tmp_path / "labels.csv")
    assert dataset.source.unused_columns == ("column_2",)


def test_read_dataset_ids_1_and_1_point_0_with_labels_file_raises(write_table, tmp_path):
    (tmp_path / "labels.csv").write_text("id,label\n1,1\n2,0\n")
    with pytest.raises(InputError, match=r"Rows 1 and 2 .* 1 and 1\.0"):
        read_dataset(write_table(id=["1", "1.0", "2"]), labels_file=tmp_path / "labels.csv")


def test_read_dataset_with_conflicting_patient_columns_requires_group(write_table):
    path = write_table(subject_id=[1, 2, 3], MRN=["a7", "A7", "b8"])
    with pytest.raises(InputError, match=r"one 'MRN' has several values of 'subject_id'.*--group"):
        read_dataset(path, with_labels=False)
    assert read_dataset(path, group="MRN", with_labels=False).groups.n_unique() == 2


def test_read_dataset_with_consistent_patient_columns_uses_first(write_table):
    path = write_table(subject_id=[1, 1, 2, 3], mrn=["a", "b", None, None])
    assert read_dataset(path, with_labels=False).groups.to_list() == ["1", "1", "2", "3"]
