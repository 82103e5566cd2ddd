"""Tests of labels from a table with a row per diagnosis code."""

import numpy as np
import polars as pl
import pytest

from clinical_topics.cohort import get_phenotype_codes
from clinical_topics.data import read_batches, read_dataset
from clinical_topics.errors import InputError
from clinical_topics.synthetic import write_database

SEPSIS = "Septicemia (except in labor)"
HEART_FAILURE = "Congestive heart failure; nonhypertensive"
DIABETES = "Diabetes mellitus without complication"
FLUID = "Fluid and electrolyte disorders"
CORONARY = "Coronary atherosclerosis and other heart disease"
NOTES = pl.DataFrame({"visit": [1, 2, 3], "patient_id": [7, 8, 8], "text": ["a", "b", "c"]})


def read_codes(*codes_by_visit, columns=None, **options):
    rows = [(visit, code) for visit, codes in enumerate(codes_by_visit, 1) for code in codes]
    diagnoses = pl.DataFrame(rows, ["Visit", "ICD_CODE"], orient="row").with_columns(**columns or {})
    defaults = {"unit": "visit", "cutoff": "none", "diagnoses_file": diagnoses, "task": "phenotypes-24h"}
    return read_dataset(NOTES, **defaults | options)


def list_positive_labels(dataset):
    return [set(np.array(dataset.labels.names)[row == 1]) for row in dataset.labels.values]


def count_warnings(dataset):
    return {warning.code: warning.count for warning in dataset.source.warnings if warning.code != "no_cutoff"}


@pytest.mark.parametrize(
    ("icd9_codes", "icd10_codes"),
    [
        (["038.9", "428.0", "250.00"], ["A41.9", "I50.9"]),
        (["0389 ", "4280", "25000"], ["a419", "I509"]),
        (["38.9", "428", "250"], ["A41.9, I50.9"]),
        (["38.9", "428.0", "250.0"], ["A41.9|I50.9"]),
        (["ICD9CM:038.9", "icd-9 428.0", "250.00"], ["ICD10CM/A41.9", "ICD//10//I509"]),
        (["38,9", "428", "250"], ["A41.9", "I50.9"]),
    ],
)
def test_read_dataset_diagnoses_in_any_spelling_give_task_labels(icd9_codes, icd10_codes):
    dataset = read_codes(icd9_codes, icd10_codes)
    assert dataset.labels.names == tuple(get_phenotype_codes())
    assert list_positive_labels(dataset) == [
        {SEPSIS, HEART_FAILURE, DIABETES},
        {SEPSIS, HEART_FAILURE},
        set(),
    ]
    assert not np.isnan(dataset.labels.values).any()


def test_read_dataset_diagnoses_as_floats_restores_and_counts_zeros():
    dataset = read_codes([38.9, 250.0], [428.0], [486.0])
    assert list_positive_labels(dataset)[:2] == [{SEPSIS, DIABETES}, {HEART_FAILURE}]
    assert count_warnings(dataset) == {"restored_zeros": 2}


def test_read_dataset_diagnoses_counts_unmapped_codes_and_uncoded_stays():
    dataset = read_codes(
        ["I50.9", "I10", "IMO0002", "250"], ["038.9", "4280", "IMO0002"], [], ["free text", "I10"]
    )
    assert list_positive_labels(dataset) == [
        {HEART_FAILURE, "Essential hypertension"},
        {SEPSIS, HEART_FAILURE},
        set(),
    ]
    assert count_warnings(dataset) == {"no_diagnosis": 1, "unmapped_stays": 2, "unmapped_codes": 2}


def test_read_dataset_ambiguous_codes_take_version_of_their_stay_or_leave_label_unknown():
    dataset = read_codes(["4280", "E8781", "V4581"], ["I509", "E8781"], ["E8781"])
    assert list_positive_labels(dataset)[0] - {"Complications of surgical procedures or medical care"} == {
        HEART_FAILURE,
        CORONARY,
    }
    assert list_positive_labels(dataset)[1:] == [{HEART_FAILURE, FLUID}, set()]
    assert np.isnan(dataset.labels.values[2, dataset.labels.names.index(FLUID)])
    assert count_warnings(dataset) == {"ambiguous_version": 1}


@pytest.mark.parametrize(
    "options",
    [
        {"icd_version": 10},
        {"columns": {"icd_version": 10.0}},
        {"columns": {"kind": pl.lit("ICD-10-CM")}, "icd_version": "kind"},
    ],
)
def test_read_dataset_declared_icd_version_resolves_ambiguous_code(options):
    assert list_positive_labels(read_codes(["E8781"], **options))[0] == {FLUID}


def test_read_dataset_diagnoses_by_account_in_several_columns_label_each_encounter(tmp_path):
    (tmp_path / "task.toml").write_text(
        '[notes]\nopens_at = "admission"\ncloses_hours = 1\ncloses_after = "admission"\n'
        '[labels]\nkind = "diagnoses"\ncodes.failure = { icd9 = ["428*"], icd10 = ["I50*"] }\n'
    )
    diagnoses = pl.DataFrame({"HSP_ACCOUNT_ID": [5, 6], "dx1": ["401.9", "I10"], "dx2": ["428.0", None]})
    options = {
        "unit": "visit",
        "diagnoses_file": diagnoses,
        "task": tmp_path / "task.toml",
        "code_column": "dx1,dx2",
        "cutoff": "none",
    }
    notes = NOTES.with_columns(hsp_account_id=pl.Series([6, 5, 5]))
    labels = read_dataset(notes, **options).labels
    assert (labels.kind, labels.names, labels.values.ravel().tolist()) == ("binary", ("failure",), [0, 1, 1])
    assert [batch.texts.to_list() for batch in read_batches(notes, **options)] == [["a", "b", "c"]]


@pytest.mark.parametrize(
    ("codes", "options", "message"),
    [
        (["389", "4280"], {}, "lost their leading zeros"),
        ([389.0, 4280.0], {}, "lost their leading zeros"),
        (["Sepsis", "Asthma"], {}, "Only 0 of the 2 values"),
        (["I10"], {"columns": {"icd_version": 2}}, "Row 1 .* not an ICD version"),
        (["I10"], {"columns": {"Visit": 99}}, "No id in column"),
        (["I10"], {"unit": "patient_id"}, "needs a column named 'patient_id'"),
        (["I10"], {"unit": None, "cutoff": None}, "matched by an id"),
        (["I10"], {"task": None}, "needs --task"),
        (["I10"], {"task": "mortality-24h"}, 'kind = "diagnoses"'),
        (["I10"], {"diagnoses_file": None}, "--task needs a table"),
        (["I10"], {"diagnoses_file": NOTES}, "--code-column"),
        (["I10"], {"labels": "visit"}, "--task defines the labels"),
    ],
)
def test_read_dataset_invalid_diagnoses_raises(codes, options, message):
    with pytest.raises(InputError, match=message):
        read_codes(codes, **options)


def test_read_dataset_diagnoses_as_labels_file_raises_with_advice():
    with pytest.raises(InputError, match="--diagnoses-file"):
        read_dataset(
            NOTES, unit="visit", labels_file=pl.DataFrame({"visit": [1, 1], "code": ["I10", "I50.9"]})
        )


def test_read_dataset_synthetic_export_is_marked_as_synthetic(tmp_path):
    write_database(tmp_path / "export", 3, format="export")
    options = {"line": "LINE", "version": "NOTE_CSN_ID", "with_labels": False}
    assert read_dataset(tmp_path / "export/notes.csv.gz", **options).source.synthetic
    NOTES.write_csv(tmp_path / "export/own_notes.csv")
    assert not read_dataset(tmp_path / "export/own_notes.csv", with_labels=False).source.synthetic


def test_read_dataset_diagnoses_with_a_column_per_version_ignores_other_codes():
    diagnoses = pl.DataFrame(
        {"visit": [1, 2], "icd9_code": ["428.0", None], "icd10_code": [None, "A41.9"], "code": "25000"}
    )
    dataset = read_dataset(
        NOTES, unit="visit", cutoff="none", diagnoses_file=diagnoses, task="phenotypes-24h"
    )
    assert list_positive_labels(dataset) == [{HEART_FAILURE}, {SEPSIS}, set()]
