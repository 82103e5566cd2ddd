"""Convert a batch of MIMIC-III tables to OMOP CDM 5.4, without changing the facts that a task reads."""

from datetime import date

import polars as pl

from clinical_topics.synthetic.tables import CARE_UNITS, IS_USABLE_NOTE, NOTE_TIME, Frames, insert_icd9_dot

_EHR = 32817
_BILLING_RECORD = 32821
_DISCHARGE_SUMMARY = 32824
_INPATIENT, _OUTPATIENT, _EMERGENCY, _ICU = 9201, 9202, 9203, 32037
_DIED = 4216643
_MALE, _FEMALE = 8507, 8532
_UTF8, _ENGLISH = 32678, 4180186
_UNLINKED_NOTE_PERIOD = 10  # One inpatient note in this many has no visit id.
_NO_CONCEPT = pl.lit(0)
_PERSON_ID = pl.col("SUBJECT_ID").alias("person_id")


def convert_tables(tables: Frames) -> Frames:
    """Return the OMOP tables of one batch. Ids are MIMIC's, and rows that MIMIC lacks have negative ids."""
    notes = tables["NOTEEVENTS"].filter(IS_USABLE_NOTE)
    return {
        "person": _convert_patients(tables["PATIENTS"], tables["ADMISSIONS"]),
        "death": _convert_deaths(tables["PATIENTS"], tables["ADMISSIONS"]),
        "visit_occurrence": _convert_visits(tables["ADMISSIONS"], notes),
        "visit_detail": _convert_icu_stays(tables["ICUSTAYS"]),
        "condition_occurrence": _convert_diagnoses(tables["DIAGNOSES_ICD"], tables["ADMISSIONS"]),
        "note": _convert_notes(notes, tables["ADMISSIONS"]),
    }


def generate_metadata() -> Frames:
    """Return the tables that do not depend on the patients."""
    release_date = date(2027, 1, 1)
    source = {
        "cdm_source_name": "Synthetic database of clinical-topics",
        "cdm_source_abbreviation": "synthetic",
        "cdm_holder": "clinical-topics",
        "source_release_date": release_date,
        "cdm_release_date": release_date,
        "cdm_version": "5.4",
        "cdm_version_concept_id": 756265,
        "vocabulary_version": "none",
    }
    wards = pl.DataFrame({"care_site_name": CARE_UNITS.repeat(2)})
    return {"cdm_source": pl.DataFrame([source]), "care_site": wards.with_row_index("care_site_id", 10)}


def _select_period(prefix: str, start: pl.Expr, end: pl.Expr) -> dict[str, pl.Expr]:
    return {
        f"{prefix}_start_date": start.dt.date(),
        f"{prefix}_start_datetime": start,
        f"{prefix}_end_date": end.dt.date(),
        f"{prefix}_end_datetime": end,
        f"{prefix}_type_concept_id": pl.lit(_EHR),
    }


def _convert_patients(patients: pl.DataFrame, admissions: pl.DataFrame) -> pl.DataFrame:
    races = admissions.select("SUBJECT_ID", "ETHNICITY").unique()
    birth = pl.col("DOB")
    return patients.join(races, on="SUBJECT_ID", maintain_order="left").select(
        _PERSON_ID,
        gender_concept_id=pl.col("GENDER").replace_strict({"M": _MALE, "F": _FEMALE}),
        year_of_birth=birth.dt.year(),
        month_of_birth=birth.dt.month(),
        day_of_birth=birth.dt.day(),
        birth_datetime=birth,
        race_concept_id=_NO_CONCEPT,
        ethnicity_concept_id=_NO_CONCEPT,
        race_source_value="ETHNICITY",
    )


def _convert_deaths(patients: pl.DataFrame, admissions: pl.DataFrame) -> pl.DataFrame:
    death_times = admissions.select("SUBJECT_ID", "DEATHTIME").drop_nulls()
    deaths = patients.drop_nulls("DOD").join(death_times, on="SUBJECT_ID", how="left", maintain_order="left")
    return deaths.select(_PERSON_ID, death_date=pl.col("DOD").dt.date(), death_datetime="DEATHTIME")


def _convert_visits(admissions: pl.DataFrame, notes: pl.DataFrame) -> pl.DataFrame:
    """Return a visit for each admission, each emergency registration and each outpatient note."""
    inpatient = admissions.select(
        _PERSON_ID,
        visit_occurrence_id="HADM_ID",
        visit_concept_id=_INPATIENT,
        **_select_period("visit", pl.col("ADMITTIME"), pl.col("DISCHTIME")),
        visit_source_value="ADMISSION_TYPE",
        discharged_to_concept_id=pl.col("HOSPITAL_EXPIRE_FLAG") * _DIED,
    )
    emergency = admissions.drop_nulls("EDREGTIME").select(
        _PERSON_ID,
        visit_occurrence_id=-2 * pl.col("HADM_ID"),
        visit_concept_id=_EMERGENCY,
        **_select_period("visit", pl.col("EDREGTIME"), pl.col("EDOUTTIME")),
    )
    outpatient = notes.filter(pl.col("HADM_ID").is_null()).select(
        _PERSON_ID,
        visit_occurrence_id=_compute_outpatient_visit_id(),
        visit_concept_id=_OUTPATIENT,
        **_select_period("visit", NOTE_TIME, NOTE_TIME),
    )
    return pl.concat([inpatient, emergency, outpatient], how="diagonal_relaxed")


def _compute_outpatient_visit_id() -> pl.Expr:
    return -2 * pl.col("ROW_ID") - 1  # Emergency visits have the even negative ids.


def _convert_icu_stays(stays: pl.DataFrame) -> pl.DataFrame:
    """Return two adjacent rows per stay: one for its first ward, and one for its last."""
    entry_time = pl.col("INTIME")
    transfer_time = entry_time + pl.duration(hours=1)
    parts = [
        ("FIRST", pl.col("ICUSTAY_ID"), entry_time, transfer_time),
        ("LAST", -pl.col("ICUSTAY_ID"), transfer_time, pl.col("OUTTIME")),
    ]
    return pl.concat(
        stays.select(
            _PERSON_ID,
            visit_detail_id=detail_id,
            visit_detail_concept_id=_ICU,
            **_select_period("visit_detail", start, end),
            care_site_id=f"{position}_WARDID",
            visit_occurrence_id="HADM_ID",
        )
        for position, detail_id, start, end in parts
    )


def _convert_diagnoses(diagnoses: pl.DataFrame, admissions: pl.DataFrame) -> pl.DataFrame:
    billed = diagnoses.drop_nulls("ICD9_CODE")
    return billed.join(admissions["HADM_ID", "ADMITTIME"], on="HADM_ID", maintain_order="left").select(
        _PERSON_ID,
        condition_occurrence_id="ROW_ID",
        condition_concept_id=_NO_CONCEPT,
        condition_start_date=pl.col("ADMITTIME").dt.date(),
        condition_type_concept_id=_BILLING_RECORD,
        visit_occurrence_id="HADM_ID",
        condition_source_value=insert_icd9_dot(pl.col("ICD9_CODE")),
        condition_source_concept_id=_NO_CONCEPT,
    )


def _convert_notes(notes: pl.DataFrame, admissions: pl.DataFrame) -> pl.DataFrame:
    periods = admissions["HADM_ID", "ADMITTIME", "DISCHTIME"]
    # Midnight means an unknown time, so a note that is known at midnight is dated the day before.
    is_midnight = NOTE_TIME.dt.truncate("1d") == NOTE_TIME
    time = pl.when(is_midnight).then(NOTE_TIME.dt.offset_by("-1d")).otherwise(NOTE_TIME)
    is_inpatient = NOTE_TIME.is_between(pl.col("ADMITTIME"), pl.col("DISCHTIME"), closed="none")
    is_unlinked = (is_inpatient & (pl.col("ROW_ID") % _UNLINKED_NOTE_PERIOD == 0)).fill_null(False)
    is_summary = pl.col("CATEGORY") == "Discharge summary"
    return notes.join(periods, on="HADM_ID", how="left", maintain_order="left").select(
        _PERSON_ID,
        note_id="ROW_ID",
        note_date=time.dt.date(),
        note_datetime=time,
        note_type_concept_id=pl.when(is_summary).then(_DISCHARGE_SUMMARY).otherwise(_EHR),
        note_class_concept_id=_NO_CONCEPT,
        note_title="DESCRIPTION",
        note_text="TEXT",
        encoding_concept_id=_UTF8,
        language_concept_id=_ENGLISH,
        visit_occurrence_id=pl.when(~is_unlinked).then(
            pl.coalesce("HADM_ID", _compute_outpatient_visit_id())
        ),
        note_source_value="CATEGORY",
    )
