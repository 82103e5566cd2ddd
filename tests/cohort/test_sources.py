"""Detecting a database, and adding one with a class, its SQL and a registration."""

from typing import ClassVar

import polars as pl
import pytest

from clinical_topics.cohort import build_cohort, sources
from clinical_topics.cohort.column_types import INTEGER, NOTE_TEXT, TIME
from clinical_topics.errors import InputError
from clinical_topics.storage import read_manifest

CLINIC_QUERIES = {
    "admissions": """
        SELECT visit_id AS hadm_id, person_id AS subject_id, '' AS ethnicity, '' AS insurance,
            NULL::TIMESTAMP AS emergency_registration, start_time AS admission, end_time AS discharge,
            NULL::TIMESTAMP AS death, died = 1 AS died, false AS is_elective
        FROM source.visits""",
    "patients": """
        SELECT person_id AS subject_id, '' AS sex, NULL::TIMESTAMP AS birth_time, 2020 - age AS birth_year,
            NULL::DATE AS death_date, false AS mimic_overlap
        FROM source.people""",
    "icu_stays": """
        SELECT visit_id AS stay_id, person_id AS subject_id, visit_id AS hadm_id, '' AS care_unit,
            '' AS record_system, start_time AS icu_entry, end_time AS icu_exit, false AS transferred
        FROM source.visits""",
    "letters": """
        SELECT letter_id AS note_id, NULL::BIGINT AS subject_id, visit_id AS hadm_id, 'Letter' AS category,
            body AS text, time::DATE AS chart_date, time AS chart_time, time AS store_time,
            false AS is_marked_as_error
        FROM source.letters""",
}
CLINIC_TABLES = {
    "people": "person_id,age\n1,60\n2,70\n3,9\n",
    "visits": "visit_id,person_id,start_time,end_time,died\n"
    + "".join(f"1{person},{person},2020-01-01 08:00,2020-01-05 08:00,{person % 2}\n" for person in (1, 2, 3)),
    "letters": "letter_id,visit_id,time,body\n1,11,2020-01-01 09:00,early\n2,11,2020-01-03 09:00,late\n",
}


class ClinicSource(sources.CohortSource):
    name = "clinic"
    title = "the clinic's database"
    schemas: ClassVar = {
        "people": {"person_id": INTEGER, "age": INTEGER},
        "visits": {
            "visit_id": INTEGER,
            "person_id": INTEGER,
            "start_time": TIME,
            "end_time": TIME,
            "died": INTEGER,
        },
        "letters": {"letter_id": INTEGER, "visit_id": INTEGER, "time": TIME, "body": NOTE_TEXT},
    }
    core_tables = ("people", "visits")
    note_tables = ("letters",)
    transfer_locations = "ward"

    def create_common_views(self):
        for table in self.core_tables:
            self._load_table(table)
        self._create_tables("patients", "admissions", "icu_stays")

    def read_view_query(self, query_name):
        return CLINIC_QUERIES[query_name]


def test_build_cohort_with_registered_source_applies_common_rules(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "SOURCES", [*sources.SOURCES, ClinicSource])
    for table, content in CLINIC_TABLES.items():
        (tmp_path / f"{table}.csv").write_text(content)
    attrition = build_cohort(str(tmp_path), "mortality-24h", str(tmp_path / "cohort"))

    stays = pl.read_parquet(tmp_path / "cohort/stays.parquet")
    assert stays["stay_id", "labels"].rows() == [(11, ["In-hospital death"]), (12, [])]
    assert pl.read_parquet(tmp_path / "cohort/notes.parquet")["text"].to_list() == ["early"]
    assert ("Aged 18 or more in the year of admission", 2, 2, None) in attrition.rows()
    manifest = read_manifest(tmp_path / "cohort", "cohort")
    assert manifest["database"] == "clinic"
    assert manifest["methods"].startswith("The data come from the clinic's database.")


def test_detect_source_with_incomplete_mimic4_table_names_mimic4_column(mimic4):
    path = mimic4.add_stay().write().directory / "hosp/patients.csv"
    path.write_text(path.read_text().replace("anchor_age", "age"))
    with pytest.raises(InputError, match="Column ANCHOR_AGE is missing"):
        mimic4.build()


def test_detect_source_without_known_table_lists_supported_databases(mimic):
    mimic.directory.mkdir()
    with pytest.raises(InputError, match="the MIMIC-III tables, or MIMIC-IV's hosp and icu directories"):
        mimic.build()
