"""The source for OMOP CDM 5.3 and 5.4.

Sites fill the same tables differently, so each default is checked against the data. One that would miss many
rows raises an error that names its setting, and one that misses a few is counted as a warning.
"""

import re
from datetime import date
from typing import ClassVar

import polars as pl

from clinical_topics.cohort import ccs
from clinical_topics.cohort.column_types import (
    LOCAL_DATE,
    LOCAL_TIME,
    NUMBER,
    SIGNED_INTEGER,
    STRING,
    ColumnType,
)
from clinical_topics.cohort.database import count_rows, fetch_column, set_variables
from clinical_topics.cohort.icd import infer_icd_versions, split_code_lists
from clinical_topics.cohort.omop_settings import ADMISSION_ROUTE_CONCEPTS, BILLING_TYPES, INPATIENT_CONCEPTS
from clinical_topics.cohort.sources.base import CohortSource, Release
from clinical_topics.cohort.sources.omop_schema import OPTIONAL_COLUMNS, REQUIRED_COLUMNS
from clinical_topics.cohort.tables import read_time_zone
from clinical_topics.errors import InputError
from clinical_topics.note_metadata import find_placeholder_times

_MAX_MISSED_SHARE = 0.1  # Of the rows that a default concept list finds.
_MAX_LISTED_CONCEPTS = 8
_ICD_VOCABULARIES = {"ICD9CM": 9, "ICD10CM": 10, "ICD10": 10}
_IS_SUMMARY_CONCEPT = "concept_name ILIKE '%discharge summ%'"
_IS_LONG = "end_time - start_time > INTERVAL 24 HOUR"
_LONG_OTHER_VISITS = f"visits ANTI JOIN inpatient_visits USING (visit_occurrence_id) WHERE {_IS_LONG}"
# A long outpatient visit (9202) is a course of treatment. A long emergency visit may precede an admission.
_POSSIBLE_ADMISSIONS = (
    f"{_LONG_OTHER_VISITS} AND visit_concept_id IS DISTINCT FROM 9202 "
    "AND visit_occurrence_id NOT IN (SELECT visit_occurrence_id FROM emergency_visits)"
)
_ICU_NAMED_DETAILS = (
    r"visit_details WHERE NOT is_icu AND regexp_matches(care_site_name, '(?i:intensive care)|\b[A-Z]*ICU\b')"
)
_SETTINGS_HINT = 'in a task file, which may start with a line like extends = "mortality-24h".'


class OmopSource(CohortSource):
    name = "omop"
    title = "OMOP CDM"
    schemas = REQUIRED_COLUMNS
    optional_columns = OPTIONAL_COLUMNS
    core_tables = ("person", "visit_occurrence")
    note_tables = ("note",)
    raw_schema = "omop"
    has_ongoing_stays = True
    has_error_flags = False
    layout_description = "the OMOP tables PERSON, VISIT_OCCURRENCE and NOTE"
    missing_notes_hint = "NOTE has no rows. Many OMOP exports omit notes: ask for that table's rows."
    transfer_locations = "care site"
    linked_notes_step = "Notes of an admission, by visit id or else by time"
    admission_coverage = "Only returns that the database records are counted."
    category_hint = "It is note_source_value, or else note_title; omop.note_category names another column."
    note_timing = (
        "A note is known at its note_datetime, or at the end of its day if that is missing or midnight. "
        "OMOP records no signing time, so later edits cannot be excluded."
    )
    _primary_keys: ClassVar = {
        "person": "person_id",
        "visit_occurrence": "visit_occurrence_id",
        "visit_detail": "visit_detail_id",
        "care_site": "care_site_id",
    }

    def create_common_views(self) -> None:
        visits_path = self._require_files("visit_occurrence", self.directory)[0]
        self._time_zone = self.omop.time_zone or read_time_zone(visits_path)
        set_variables(self.database, time_zone=self._time_zone)
        for table in (*self.core_tables, "visit_detail", "care_site", "death", "cdm_source"):
            self._load_table(table, is_required=table in self.core_tables, key=self._primary_keys.get(table))
        vocabularies = ", ".join(f"'{name}'" for name in _ICD_VOCABULARIES)
        condition = f"vocabulary_id IN ({vocabularies}) OR {_IS_SUMMARY_CONCEPT}"
        self._load_table("concept", is_required=False, condition=condition)
        variables = self.omop.model_dump(exclude={"time_zone"})
        statement = f"SELECT concept_id FROM source.concept WHERE {_IS_SUMMARY_CONCEPT}"
        variables["summary_concepts"] += fetch_column(self.database, statement)
        set_variables(self.database, **variables)
        for view in ("visits", "visit_details"):
            self._create_view(view, view)
        self._create_tables("patients", "icu_periods")
        self._admission_concepts = self.omop.visit_concepts or self._infer_admission_concepts()
        set_variables(self.database, admission_concepts=self._admission_concepts)
        self._create_tables("inpatient_visits", "emergency_visits", "admissions", "icu_stays")
        self._create_tables("admission_periods")
        expression = self.read_view_query("find_admission").replace("SELECT ", "")
        self.database.execute(f"CREATE MACRO find_admission(periods, event_date, event_time) AS {expression}")
        self.records_end = self._find_records_end()

    def identify_release(self) -> Release:
        statement = "SELECT cdm_source_name, source_description, source_release_date, cdm_version"
        row = self.database.execute(f"{statement} FROM source.cdm_source").fetchone() or (None,) * 4
        name, description, release, cdm_version = row
        model = f"{self.title} {cdm_version or ''}".strip()
        # A name with only the word "synthetic" can be that of de-identified real data.
        is_synthetic = re.search(r"(?i)^synthetic database|synthea|synpuf", f"{name} {description}")
        title = f"{name} ({model})" if name else f"an unnamed database ({model})"
        return Release(self.name, title, release and release[:10], is_synthetic is not None)

    def describe_origin(self) -> str:
        release = self.identify_release()
        origin = release.title + (f", release {release.version}" if release.version else "")
        return f"{origin}, which is synthetic" if release.is_synthetic else origin

    def describe_stays(self) -> str:
        settings = self.omop
        has_icu_rule = settings.visit_concepts is None and count_rows(self.database, "icu_stays")
        visits = [
            _describe_ids("the visits of the concepts", self._admission_concepts),
            _describe_ids("overnight visits of the concepts", settings.overnight_concepts),
            "any visit with ICU care" if has_icu_rule else "",
        ]
        sentences = [
            f"Admissions were {', and '.join(filter(None, visits))}.",
            "An admission began when its visit did, and a preceding emergency visit marked the arrival.",
        ]
        if self._time_zone:
            sentences.append(f"Times that stated a zone were converted to {self._time_zone}.")
        if self.stays.unit == "icu":
            locations = [
                _describe_ids("the concepts", settings.icu_concepts),
                _describe_ids("the care sites", settings.icu_care_sites),
            ]
            sentences.append(
                f"ICU stays were the rows of {' or '.join(filter(None, locations))}, merged across gaps of "
                f"up to {settings.icu_gap_minutes:g} minutes."
            )
        return " ".join(sentences)

    def describe_code_origin(self) -> str:
        has_observations = count_rows(self.database, "source.observation")
        tables = "conditions and observations" if has_observations else "conditions"
        if types := self.omop.condition_types:
            return f"These were its ICD-coded {tables} {_describe_ids('of the types', types)}."
        return f"These were its ICD-coded {tables}: billing records if it had any, and otherwise all types."

    def infer_column_type(self, table: str, column: str) -> ColumnType:
        if column.endswith("_id") and not column.endswith(("vocabulary_id", "domain_id", "relationship_id")):
            return STRING if column == "concept_class_id" else SIGNED_INTEGER
        if column.endswith(("_number", "_of_birth")) or column in ("quantity", "range_low", "range_high"):
            return STRING if column == "lot_number" else NUMBER
        if column.endswith("_datetime"):
            return LOCAL_TIME
        return LOCAL_DATE if column.endswith("_date") and "valid" not in column else STRING

    def create_stay_view(self) -> None:
        if not count_rows(self.database, "admissions"):
            concepts = self._list_concepts("visit_concept_id", "visits")
            raise InputError(
                f"No visit in {self.directory} is an admission. The values of visit_concept_id are: "
                f"{concepts}. List those of admissions as omop.visit_concepts {_SETTINGS_HINT}"
            )
        if self.stays.unit == "icu":
            self._check_icu_concepts()
        else:
            self._check_visit_concepts()
        super().create_stay_view()
        unmatched_count = count_rows(self.database, "stays WHERE hadm_id IS NULL")
        if self.omop.visit_concepts is None and 2 * unmatched_count > count_rows(self.database, "stays"):
            raise InputError(
                f"Most entries of COHORT ({unmatched_count:,}) start outside any admission, and would be "
                "excluded. List the visits that an entry may take as omop.visit_concepts, such as [9201, "
                "262] to exclude them, or [9201, 262, 9202, 9203] to add outpatient and emergency visits."
            )

    def check_deaths_recorded(self) -> None:
        if not count_rows(self.database, "admissions WHERE died") + count_rows(self.database, "source.death"):
            raise InputError(
                f"{self.directory} records no death, so every stay would count as survived. Add the table "
                f"DEATH, or list the discharge concepts of deaths as omop.death_concepts {_SETTINGS_HINT}"
            )

    def check_readmissions_recorded(self, *, count_elective: bool) -> None:
        self._check_visit_concepts()
        if not count_elective and not count_rows(self.database, "admissions WHERE is_elective"):
            raise InputError(
                f"No admission in {self.directory} is marked as elective, so unplanned readmissions cannot "
                f"be identified. Set labels.count_elective = true or omop.elective_concepts {_SETTINGS_HINT}"
            )
        if self.records_end is None:
            self.stay_warning_conditions["Stays whose follow-up ends after the database's last visit"] = (
                "discharge + to_days(getvariable('within_days')) > (SELECT max(start_time) FROM visits)"
            )
        self.warning_counts["Admissions that begin before the same patient's previous one ends"] = count_rows(
            self.database,
            "admissions "
            "QUALIFY admission <= lag(discharge) OVER (PARTITION BY subject_id ORDER BY admission)",
        )

    def count_warnings(self) -> dict[str, int]:
        relations = {
            "Visits of over 24 hours that are not admissions (omop.visit_concepts)": _LONG_OTHER_VISITS,
            "Notes, of which none is marked as a discharge summary (omop.summary_pattern)": (
                "screened_notes WHERE NOT EXISTS (FROM screened_notes WHERE category ILIKE 'discharge%')"
            ),
        }
        if self.stays.unit == "icu":
            relations |= {
                "Rows at care sites named like an ICU that are not ICU rows (omop.icu_concepts)": (
                    _ICU_NAMED_DETAILS
                ),
                "ICU rows outside any admission (omop.visit_concepts)": (
                    "icu_periods ANTI JOIN admissions "
                    "ON visit_occurrence_id = hadm_id AND person_id = subject_id"
                ),
            }
        counts = {message: count_rows(self.database, relation) for message, relation in relations.items()}
        return counts | self._count_placeholder_times() | self.warning_counts

    def get_stay_warning_conditions(self) -> dict[str, str]:
        times = ["admission", "start_time", "end_time"]
        message = "Stays with a start or end at midnight, which may be up to a day too early"
        condition = " OR ".join(f"{time} = {time}::DATE" for time in times)
        return {message: condition, **self.stay_warning_conditions}

    def _create_code_view(self, view: str) -> str:
        if view == "dictionary":
            raise InputError("labels.dictionary_codes_only reads MIMIC's dictionary. Remove it for OMOP.")
        database = self.database
        concepts = database.sql(
            "SELECT concept_id, vocabulary_id, concept_code AS code FROM source.concept"
        ).pl()
        version = pl.col("vocabulary_id").replace_strict(_ICD_VOCABULARIES, default=None)
        database.register("icd_concepts", concepts.with_columns(icd_version=version).drop_nulls())
        path = self._load_table("condition_occurrence")
        is_icd = (
            "observation_source_concept_id IN (SELECT concept_id FROM icd_concepts) "
            r"OR regexp_full_match(observation_source_value, '[VZ]\d\d\.?\w{0,4}')"
        )
        self._load_table("observation", is_required=False, condition=is_icd)
        recorded_codes = split_code_lists(database.sql(self.read_view_query("recorded_codes")).pl())
        codes = infer_icd_versions(recorded_codes, "hadm_id")
        database.register("versioned_codes", codes)
        set_variables(database, preferred_types=self.omop.condition_types or BILLING_TYPES)
        self._create_tables("diagnoses")
        self._check_codes(path.name)
        self.warning_counts[
            "Recorded conditions that are not ICD codes of a known version, and are ignored"
        ] = codes.filter(pl.col("icd_version").is_null())["code"].n_unique()
        if not count_rows(database, "source.observation"):
            message = "Stays that may lack status codes such as Z95.1, because OBSERVATION has no ICD codes"
            self.stay_warning_conditions[message] = "TRUE"
        return str(path)

    def _check_codes(self, file_name: str) -> None:
        """Raise unless enough of the cohort's stays have a valid ICD code."""
        rows = self.database.sql("SELECT diagnoses.* FROM diagnoses SEMI JOIN cohort USING (hadm_id)").pl()
        code_counts = rows.group_by("icd_version", "code").len().rows()
        valid_count = sum(count for *code, count in code_counts if ccs.find_category(*code) is not None)
        stay_count = count_rows(self.database, "cohort")
        coded_count = rows["hadm_id"].n_unique()
        remedy = (
            "Add the table CONCEPT if condition_source_concept_id holds ICD concepts. For codes of another "
            'vocabulary, use labels.kind = "sql".'
        )
        if not coded_count or coded_count < self.omop.min_coded_share * stay_count:
            raise InputError(
                f"Only {coded_count:,} of {stay_count:,} stays have an ICD-9 or ICD-10 code in {file_name}, "
                f"and the others would have no positive outcome. {remedy} Also check omop.condition_types, "
                "or lower omop.min_coded_share."
            )
        if 2 * valid_count < len(rows):
            raise InputError(
                f"Only {valid_count:,} of {len(rows):,} values of condition_source_value in {file_name} that "
                f"look like ICD codes are valid ones, so they may be local ids. {remedy}"
            )

    def _count_placeholder_times(self) -> dict[str, int]:
        """Count the notes whose time of day appears to be a default. Raise unless the zone is known."""
        statement = "SELECT available_at FROM screened_notes WHERE stay_id IS NOT NULL"
        times = self.database.sql(statement).pl().to_series()
        placeholders = times.filter(find_placeholder_times(times))
        if len(placeholders) and self._time_zone is None:
            raise InputError(
                f"{len(placeholders):,} of the cohort's {len(times):,} notes share a time of day, such as "
                f"{placeholders[0]:%H:%M}. If that is local midnight in UTC, their time is unknown, and "
                "notes written after the cut-off would be used. Give the hospital's zone, such as "
                f"America/New_York, as omop.time_zone {_SETTINGS_HINT}"
            )
        return {"Notes at a time of day so common that it may be a default": len(placeholders)}

    def _infer_admission_concepts(self) -> list[int]:
        statement = f"SELECT visit_concept_id, avg(({_IS_LONG})::INTEGER) > 0.5 FROM visits GROUP BY ALL"
        return sorted(
            concept
            for concept, is_mostly_long in self.database.execute(statement).fetchall()
            if concept in (*INPATIENT_CONCEPTS, *self.omop.icu_concepts)
            or (concept in ADMISSION_ROUTE_CONCEPTS and is_mostly_long)
        )

    def _check_visit_concepts(self) -> None:
        missed_count = count_rows(self.database, _POSSIBLE_ADMISSIONS)
        admission_count = count_rows(self.database, "admissions")
        if self.omop.visit_concepts is None and missed_count > _MAX_MISSED_SHARE * admission_count:
            raise InputError(
                f"The default concepts {self._admission_concepts} give {admission_count:,} admissions, but "
                f"{missed_count:,} other visits last over 24 hours. Their visit_concept_id is: "
                f"{self._list_concepts('visit_concept_id', _POSSIBLE_ADMISSIONS)}. List all concepts of "
                f"admissions as omop.visit_concepts {_SETTINGS_HINT}"
            )

    def _check_icu_concepts(self) -> None:
        missed_count = count_rows(self.database, _ICU_NAMED_DETAILS)
        icu_count = count_rows(self.database, "icu_periods")
        is_default = self.omop.model_fields_set.isdisjoint(["icu_concepts", "icu_care_sites"])
        if is_default and missed_count > _MAX_MISSED_SHARE * icu_count:
            raise InputError(
                f"The default concepts give {icu_count:,} ICU rows, but {missed_count:,} other rows are at "
                "care sites named like an ICU. Their visit_detail_concept_id is: "
                f"{self._list_concepts('concept_id', _ICU_NAMED_DETAILS)}. Their care_site_id is: "
                f"{self._list_concepts('care_site_id', _ICU_NAMED_DETAILS)}. List the ICUs as "
                f"omop.icu_concepts or omop.icu_care_sites {_SETTINGS_HINT}"
            )
        if not count_rows(self.database, "icu_stays"):
            raise InputError(
                f"No admission in {self.directory} has an ICU row. The values of visit_detail_concept_id in "
                f"VISIT_DETAIL are: {self._list_concepts('concept_id', 'visit_details')}. Set "
                f'omop.icu_concepts, omop.icu_care_sites or stays.unit = "admission" {_SETTINGS_HINT}'
            )

    def _list_concepts(self, column: str, relation: str) -> str:
        """Describe the most frequent values of `column` in `relation`."""
        statement = f"SELECT {column}, count(*) AS n FROM {relation} GROUP BY 1 ORDER BY n DESC, 1"
        rows = self.database.execute(statement).fetchmany(_MAX_LISTED_CONCEPTS)
        return ", ".join(f"{concept} ({count:,} rows)" for concept, count in rows) or "none"

    def _find_records_end(self) -> date | None:
        """Return the date of extraction, unless later visits show that the dates are shifted."""
        statement = """
            SELECT min(try_cast(source_release_date AS DATE)) AS records_end FROM source.cdm_source
            HAVING records_end >= (SELECT max(admission)::DATE FROM admissions)"""
        return next(iter(fetch_column(self.database, statement)), None)


def _describe_ids(prefix: str, ids: list[int]) -> str:
    return f"{prefix} {', '.join(map(str, ids))}" if ids else ""
