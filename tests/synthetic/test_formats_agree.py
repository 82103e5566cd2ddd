"""One synthetic database gives the same documents and labels as MIMIC-III, OMOP and a plain export."""

import polars as pl
import pytest

import clinical_topics as ct

ADMISSIONS = 'extends = "phenotypes-24h"\n[stays]\nunit = "admission"\n'


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("formats")
    for name in ("mimic3", "omop", "export"):
        ct.write_database(directory / name, 210, format=name)
    (directory / "admissions.toml").write_text(ADMISSIONS)
    return directory


def read_cohort(directory, name, task):
    ct.build_cohort(directory / name, task, directory / f"{name}-cohort")
    return ct.read_dataset(directory / f"{name}-cohort")


def list_documents(dataset):
    rows = zip(dataset.ids.cast(pl.Int64), dataset.texts, dataset.labels.values.tolist(), strict=True)
    return sorted(row for row in rows if row[1])


@pytest.mark.parametrize("task", ["phenotypes-24h", "los-48h", "mortality-24h", "readmission-30d"])
def test_omop_cohort_equals_mimic_cohort(directory, task):
    expected = read_cohort(directory, "mimic3", task)
    actual = read_cohort(directory, "omop", task)
    assert len(expected) > 50
    assert list_documents(actual) == list_documents(expected)
    columns = ["age", "sex", "ethnicity", "care_unit", "admitted_at", "icu_entered_at"]
    assert actual.covariates[columns].equals(expected.covariates[columns])
    assert actual.source.synthetic


def test_all_admissions_are_equal_in_three_formats(directory):
    expected = list_documents(read_cohort(directory, "mimic3", directory / "admissions.toml"))
    assert len(expected) > 200
    assert list_documents(read_cohort(directory, "omop", directory / "admissions.toml")) == expected
    export = ct.read_dataset(
        directory / "export/notes.csv.gz",
        id="NOTE_ID",
        unit="PAT_ENC_CSN_ID",
        version="NOTE_CSN_ID",
        line="LINE",
        time="ENTRY_INSTANT_DTTM",
        labels_file=directory / "export/encounters.csv.gz",
        cutoff="HOSP_ADMSN_TIME",
        cutoff_hours=24,
        diagnoses_file=directory / "export/diagnoses.csv.gz",
        task="phenotypes-24h",
    )
    assert list_documents(export) == expected
