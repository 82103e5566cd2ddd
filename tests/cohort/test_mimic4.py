"""MIMIC-IV and MIMIC-IV-Note, through the same rules as MIMIC-III."""

from datetime import datetime

import polars as pl
import pytest

from clinical_topics.cli.cohort import run_cohort
from clinical_topics.cohort import ccs, get_phenotype_codes
from clinical_topics.errors import InputError
from helpers.tiny_mimic import TinyMimic, to_datetime


@pytest.fixture
def published_codes(shared_data):
    """Return each ICD version's codes in the 25 categories, as published."""
    return {
        version: pl.read_csv(shared_data / f"oracle/phenotype-icd{version}.csv", infer_schema=False)
        for version in (9, 10)
    }


def test_mimic4_demo_has_expected_stays_and_labels(shared_data, mimic4, published_codes):
    mimic4.directory = shared_data / "mimic4-demo"
    mimic4.build()
    assert mimic4.attrition["stays"][:4].to_list() == [140, 129, 112, 112]
    assert mimic4.stays["subject_id"].n_unique() == 91
    assert mimic4.manifest["database"] == "mimic4"

    label_by_code = {
        (str(version), code): name
        for version, table in published_codes.items()
        for name, code in table["name", "code"].rows()
    }
    billed = pl.read_csv(mimic4.directory / "hosp/diagnoses_icd.csv", infer_schema=False)
    for hadm_id, labels in mimic4.stays["hadm_id", "labels"].rows():
        codes = billed.filter(hadm_id=str(hadm_id))["icd_version", "icd_code"].rows()
        assert set(labels) == {label_by_code[code] for code in codes if code in label_by_code}

    days = dict(pl.read_csv(mimic4.directory / "icu/icustays.csv")["stay_id", "los"].rows())
    classes = [None, None, "2-3", "3-4", "4-5", "5-6", "6-7", "7-8", *["8-14"] * 6, "14+"]
    expected = {stay: [classes[min(int(days[stay]), 14)]] for stay in mimic4.labels if days[stay] >= 2}
    assert mimic4.build("los-48h").labels == expected
    assert len(expected) == 54


def test_find_category_matches_published_icd10_categories(published_codes):
    assert [ccs.find_category(10, code) for code in published_codes[10]["code"]] == [
        *map(int, published_codes[10]["category_id"])
    ]
    assert set(published_codes[10]["name"]) == set(get_phenotype_codes())


def test_icd_codes_map_by_version_and_ancestor_and_unmapped_are_counted(mimic4):
    # U071 has no parent in the table, and the subcodes of I25 and T40 are in several categories.
    codes = ["J9811", "I480", "I4820", "N1832", "J1282", "E895", "U071", "I2585", "T40411A"]
    for index, code in enumerate(codes):
        mimic4.add_stay(index, codes=[(10, code)])
    mimic4.add_stay(9, codes=[(9, "E895")]).add_stay(10, codes=[(9, "0389"), (10, "U071")]).build()
    numbers = [130, 106, 106, 158, 122, 238, None, None, None, None, 2]
    assert list(mimic4.labels.values()) == [
        [ccs.categories()[number].name] if number else [] for number in numbers
    ]
    assert mimic4.manifest["cautions"] == {
        "Diagnosis codes that are in no CCS category": 3,
        "Stays with a diagnosis code that is in no CCS category": 4,
    }


def test_mimic4_age_uses_anchor_and_schema_equals_mimic3(mimic4, tmp_path):
    mimic4.add_stay(1, anchor=(60, 2142)).add_stay(2, anchor=(91, 2147)).add_stay(
        3, anchor=(19, 2152)
    ).build()
    assert mimic4.stays["stay_id", "age"].rows() == [(1, 68), (2, 90)]
    assert mimic4.stays["ethnicity", "record_system"].row(0) == ("ASIAN", "metavision")
    assert mimic4.stays.schema == TinyMimic(tmp_path / "3").add_stay().build().stays.schema


def test_mimic4_discharge_summaries_require_window_after_discharge(mimic4):
    mimic4.add_stay(discharge=20).add_note(day=2).add_note(3, 5).add_note(23, 25).add_note(
        stay=None
    ).add_note(day=2, stored=45)
    assert mimic4.build().notes["note_id", "category", "available_at"].rows() == [
        ("2-RR", "Radiology", to_datetime(5))
    ]
    assert mimic4.count_exclusions("notes")["Notes other than discharge summaries"] == 2
    assert mimic4.build("readmission-30d").notes["note_id", "available_at"].rows() == [
        ("2-RR", to_datetime(5)),
        ("3-RR", to_datetime(25)),
        ("1-DS", datetime(2150, 6, 3)),
    ]
    assert {"discharge.csv", "radiology.csv"} < set(mimic4.manifest["inputs"])


def test_cohort_command_without_note_files_warns_and_notes_dir_adds_them(mimic4, tmp_path, capsys, caplog):
    (tmp_path / "download").mkdir()
    (mimic4.add_stay().add_note().write().directory / "note").rename(tmp_path / "download/note")
    run_cohort(mimic4.directory, "mortality-24h", mimic4.cohort_directory)
    assert "In-hospital death: 0 of 1 stays" in capsys.readouterr().out
    assert "--notes" in caplog.text
    assert mimic4.build(notes_dir=tmp_path / "download").notes["text"].to_list() == ["note 1"]
    with pytest.raises(InputError, match="has no DISCHARGE"):
        mimic4.build(notes_dir=mimic4.directory)


@pytest.mark.parametrize(
    ("table", "old", "new", "cause"),
    [
        ("note/radiology", "11:00:00", "noon", r"radiology\.csv cannot be read: a value of CHARTTIME"),
        ("hosp/patients", ",", ";", r"patients\.csv\. Its first line must name the columns"),
        ("hosp/diagnoses_icd", ",9,", ",11,", "ICD_VERSION is not 9 or 10"),
        ("hosp/diagnoses_icd", "0389", "389", "lost their leading zeros"),
    ],
)
def test_mimic4_invalid_table_error_names_file(mimic4, table, old, new, cause):
    path = mimic4.add_stay(codes=[(9, "0389")]).add_note().write().directory / f"{table}.csv"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        mimic4.build()


def test_mimic4_missing_category_or_table_error_gives_hint(mimic4):
    with pytest.raises(InputError, match="has only the categories Radiology and Discharge summary"):
        mimic4.add_stay().add_note().build("physician-notes")
    mimic4.directory /= "hosp"
    with pytest.raises(InputError, match=r"has no ICUSTAYS.*hosp and icu directories"):
        mimic4.build()
