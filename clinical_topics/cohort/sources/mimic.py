"""The sources for MIMIC-III and MIMIC-IV."""

import re
from typing import ClassVar

from clinical_topics.cohort.column_types import (
    DATE,
    INTEGER,
    NOTE_TEXT,
    NUMBER,
    STRING,
    TIME,
    ColumnType,
    TableSchemas,
)
from clinical_topics.cohort.database import count_rows
from clinical_topics.cohort.sources.base import CohortSource, Release
from clinical_topics.errors import InputError

CAREVUE_SUBSET = "mimic3-carevue"  # PhysioNet's release of the MIMIC-III patients who are not in MIMIC-IV.

_FLAG = ColumnType("INTEGER", r"[01](\.0*)?", "0 or 1")
_CODE_FORMAT = "code with its leading zeros and no dot, like 0389"
_ICD9_CODE = ColumnType("VARCHAR", r"\d{3,5}|V\d{2,4}|E\d{3,4}", f"an ICD-9 {_CODE_FORMAT}")
_ICD_CODE = ColumnType("VARCHAR", r"[0-9A-Z]{3,7}", f"an ICD {_CODE_FORMAT} or I480")
_ICD_VERSION = ColumnType("INTEGER", r"(9|10)(\.0*)?", "9 or 10")
_YEAR_RANGE = ColumnType("VARCHAR", r"\d{4} ?- ?\d{4}", "a range of years, like 2008 - 2010")

# The columns that both databases have.
_PATIENT = {"subject_id": INTEGER, "gender": STRING.nullable, "dod": DATE.nullable}
_ADMISSION = {
    "hadm_id": INTEGER,
    "subject_id": INTEGER,
    "edregtime": TIME.nullable,
    "admittime": TIME,
    "dischtime": TIME.nullable,
    "deathtime": TIME.nullable,
    "hospital_expire_flag": _FLAG,
    "admission_type": STRING,
    "insurance": STRING.nullable,
}
_STAY = {
    "hadm_id": INTEGER,
    "subject_id": INTEGER,
    "first_careunit": STRING,
    "last_careunit": STRING,
    "intime": TIME,
    "outtime": TIME.nullable,
}
_NOTE = {"subject_id": INTEGER, "hadm_id": INTEGER.nullable, "storetime": TIME.nullable, "text": NOTE_TEXT}

_INTEGER_COLUMNS = {"subject_id", "hadm_id", "stay_id", "icustay_id", "itemid", "seq_num", "note_seq"}
_INTEGER_COLUMNS |= {"icd_version", "anchor_age", "anchor_year", "hospital_expire_flag"}
_INTEGER_COLUMNS |= {"drg_severity", "drg_mortality"}
_NUMBER_COLUMNS = {"valuenum", "ref_range_lower", "ref_range_upper", "dilution_value", "los", "patientweight"}
_NUMBER_COLUMNS |= {"amount", "rate", "totalamount", "originalamount", "originalrate"}


class MimicSource(CohortSource):
    """The table names and column conventions that MIMIC-III and MIMIC-IV share."""

    subdirectories = ("hosp", "icu", "note")
    core_tables = ("patients", "admissions", "icustays")

    def create_common_views(self) -> None:
        patients, admissions, stays = (
            self._load_table(table, key=next(iter(self.schemas[table]))) for table in self.core_tables
        )
        self._create_tables("patients", "admissions", "icu_stays")
        linked_stays = (
            "icu_stays SEMI JOIN admissions USING (hadm_id, subject_id) SEMI JOIN patients USING (subject_id)"
        )
        if orphan_count := count_rows(self.database, "icu_stays") - count_rows(self.database, linked_stays):
            raise InputError(
                f"{stays} has {orphan_count:,} stays whose admission or patient is not in "
                f"{patients.name} and {admissions.name}. Use complete tables from one release."
            )

    def identify_release(self) -> Release:
        """Take the version from the directory's name, as in mimiciv/3.1, because no table records it."""
        version = re.search(r"(?i)mimic[a-z/-]*[/-](\d\.\d)$", self.directory.resolve().as_posix())
        is_synthetic = count_rows(self.database, "icu_stays WHERE record_system ILIKE 'synthetic%'") > 0
        return Release(self.name, self.title, version[1] if version else None, is_synthetic)

    def _create_code_view(self, view: str) -> str:
        path = self._load_table("diagnoses_icd" if view == "diagnoses" else "d_icd_diagnoses")
        self._create_view(view, view)
        return str(path)

    def infer_column_type(self, table: str, column: str) -> ColumnType:
        """Convert known numeric and time columns only, because a guess would turn the code 0389 into 389."""
        if column in _INTEGER_COLUMNS:
            return INTEGER
        has_numeric_values = table.startswith(("outputevents", "procedureevents"))
        if column in _NUMBER_COLUMNS or (column == "value" and has_numeric_values):
            return NUMBER
        return DATE if column.endswith(("time", "date")) or column in ("dob", "dod") else STRING


class Mimic3Source(MimicSource):
    name = "mimic3"
    title = "MIMIC-III"
    schemas: ClassVar[TableSchemas] = {
        "patients": {**_PATIENT, "dob": DATE},
        "admissions": {**_ADMISSION, "ethnicity": STRING.nullable},
        "icustays": {
            "icustay_id": INTEGER,
            **_STAY,
            "dbsource": STRING.nullable,
            "first_wardid": INTEGER,
            "last_wardid": INTEGER,
        },
        "diagnoses_icd": {"hadm_id": INTEGER, "icd9_code": _ICD9_CODE.nullable},
        "d_icd_diagnoses": {"icd9_code": _ICD9_CODE},
        "noteevents": {
            "row_id": INTEGER,
            **_NOTE,
            "chartdate": DATE,
            "charttime": TIME.nullable,
            "category": STRING,
            "iserror": INTEGER.nullable,
        },
    }
    note_tables = ("noteevents",)
    layout_description = "the MIMIC-III tables"
    missing_notes_hint = "NOTEEVENTS is empty, as it is in the open demo."
    transfer_locations = "ward and care unit"
    admission_coverage = "Only returns to the same hospital that involved intensive care are on record."

    def identify_release(self) -> Release:
        release = super().identify_release()
        if count_rows(self.database, "patients SEMI JOIN icu_stays USING (subject_id) WHERE mimic_overlap"):
            return release
        return release._replace(database=CAREVUE_SUBSET, title=f"the {self.title} CareVue subset")


class Mimic4Source(MimicSource):
    name = "mimic4"
    title = "MIMIC-IV"
    schemas: ClassVar[TableSchemas] = {
        "patients": {**_PATIENT, "anchor_age": INTEGER, "anchor_year": INTEGER},
        "admissions": {**_ADMISSION, "race": STRING.nullable},
        "icustays": {"stay_id": INTEGER, **_STAY},
        "diagnoses_icd": {"hadm_id": INTEGER, "icd_code": _ICD_CODE.nullable, "icd_version": _ICD_VERSION},
        "d_icd_diagnoses": {"icd_code": _ICD_CODE, "icd_version": _ICD_VERSION},
        "discharge": {"note_id": STRING, **_NOTE, "charttime": DATE},
        "radiology": {"note_id": STRING, **_NOTE, "charttime": TIME},
    }
    optional_columns: ClassVar[TableSchemas] = {"patients": {"anchor_year_group": _YEAR_RANGE.nullable}}
    note_tables = ("discharge", "radiology")
    has_separate_notes = True
    layout_description = "MIMIC-IV's hosp and icu directories"
    missing_notes_hint = "MIMIC-IV-Note is a separate download: pass its directory as --notes or notes_dir."
    transfer_locations = "care unit"
    admission_coverage = "Only returns to the same hospital are on record, stays for observation among them."
    note_coverage = "MIMIC-IV-Note has only the categories Radiology and Discharge summary."
    category_hint = note_coverage
