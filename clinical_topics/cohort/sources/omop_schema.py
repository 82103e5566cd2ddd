"""The columns that cohorts read from the tables of OMOP CDM 5.3 and 5.4."""

from clinical_topics.cohort.column_types import (
    INTEGER,
    LOCAL_DATE,
    LOCAL_TIME,
    NOTE_TEXT,
    SIGNED_INTEGER,
    STRING,
    TableSchemas,
)

_ID = SIGNED_INTEGER
_OPTIONAL_ID = SIGNED_INTEGER.nullable
_DATE = LOCAL_DATE.nullable
_TIME = LOCAL_TIME.nullable
_STRING = STRING.nullable

REQUIRED_COLUMNS: TableSchemas = {
    "person": {"person_id": _ID, "gender_concept_id": _OPTIONAL_ID, "year_of_birth": INTEGER},
    "death": {"person_id": _ID, "death_date": _DATE},
    "care_site": {"care_site_id": _ID},
    "cdm_source": {"cdm_source_name": _STRING},
    "visit_occurrence": {
        "visit_occurrence_id": _ID,
        "person_id": _ID,
        "visit_concept_id": _OPTIONAL_ID,
        "visit_start_date": LOCAL_DATE,
        "visit_end_date": _DATE,
    },
    "visit_detail": {
        "visit_detail_id": _ID,
        "visit_occurrence_id": _OPTIONAL_ID,
        "person_id": _ID,
        "visit_detail_concept_id": _OPTIONAL_ID,
        "visit_detail_start_date": LOCAL_DATE,
        "visit_detail_end_date": _DATE,
    },
    "condition_occurrence": {"person_id": _ID, "condition_start_date": _DATE},
    "observation": {"person_id": _ID, "observation_date": _DATE},
    "concept": {
        "concept_id": _ID,
        "concept_name": _STRING,
        "vocabulary_id": _STRING,
        "concept_code": _STRING,
    },
    "note": {"note_id": _ID, "person_id": _ID, "note_date": LOCAL_DATE, "note_text": NOTE_TEXT},
}

OPTIONAL_COLUMNS: TableSchemas = {
    "person": {
        "month_of_birth": INTEGER.nullable,
        "day_of_birth": INTEGER.nullable,
        "birth_datetime": _DATE,
        "race_concept_id": _OPTIONAL_ID,
        "ethnicity_concept_id": _OPTIONAL_ID,
        "race_source_value": _STRING,
    },
    "death": {"death_datetime": _TIME},
    "care_site": {"care_site_name": _STRING, "place_of_service_concept_id": _OPTIONAL_ID},
    "cdm_source": dict.fromkeys(["source_description", "source_release_date", "cdm_version"], _STRING),
    "visit_occurrence": {
        "visit_start_datetime": _TIME,
        "visit_end_datetime": _TIME,
        "visit_type_concept_id": _OPTIONAL_ID,
        "visit_source_value": _STRING,
        "visit_source_concept_id": _OPTIONAL_ID,
        "discharged_to_concept_id": _OPTIONAL_ID,
        "admitted_from_source_value": _STRING,
        "discharge_to_concept_id": _OPTIONAL_ID,  # CDM 5.3's names of the previous two.
        "admitting_source_value": _STRING,
    },
    "visit_detail": {
        "visit_detail_start_datetime": _TIME,
        "visit_detail_end_datetime": _TIME,
        "care_site_id": _OPTIONAL_ID,
    },
    **{
        table: {
            "visit_occurrence_id": _OPTIONAL_ID,
            f"{prefix}_type_concept_id": _OPTIONAL_ID,
            f"{prefix}_source_concept_id": _OPTIONAL_ID,
            f"{prefix}_source_value": _STRING,
        }
        for table, prefix in (("condition_occurrence", "condition"), ("observation", "observation"))
    },
    "note": {
        "note_datetime": _DATE,
        "visit_occurrence_id": _OPTIONAL_ID,
        "note_type_concept_id": _OPTIONAL_ID,
        "note_class_concept_id": _OPTIONAL_ID,
        "note_title": _STRING,
        "note_source_value": _STRING,
    },
}
