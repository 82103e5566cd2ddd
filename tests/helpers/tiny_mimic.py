"""Build MIMIC directories from a few synthetic rows. Times are given in hours after admission."""

import csv
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl

from clinical_topics.cohort import build_cohort
from clinical_topics.storage import read_manifest

ADMISSION_TIME = datetime(2150, 6, 1, 10)
SECOND = 1 / 3600
_ADMISSION_COLUMNS = (
    "SUBJECT_ID HADM_ID ADMITTIME DISCHTIME DEATHTIME HOSPITAL_EXPIRE_FLAG ADMISSION_TYPE EDREGTIME"
)
_MIMIC4_NOTE_COLUMNS = "note_id subject_id hadm_id note_type note_seq charttime storetime text"


def to_datetime(hours):
    return None if hours is None else ADMISSION_TIME + timedelta(seconds=round(hours * 3600))


class TinyMimic:
    """MIMIC-III. Stay N belongs to admission N of patient N. Notes are numbered from 1."""

    headers = (
        ("PATIENTS", "SUBJECT_ID GENDER DOD DOB"),
        ("ADMISSIONS", f"{_ADMISSION_COLUMNS} INSURANCE ETHNICITY"),
        (
            "ICUSTAYS",
            "SUBJECT_ID HADM_ID ICUSTAY_ID DBSOURCE FIRST_CAREUNIT LAST_CAREUNIT FIRST_WARDID LAST_WARDID "
            "INTIME OUTTIME",
        ),
        ("DIAGNOSES_ICD", "HADM_ID SEQ_NUM ICD9_CODE"),
        (
            "NOTEEVENTS",
            "ROW_ID SUBJECT_ID HADM_ID CHARTDATE CHARTTIME STORETIME CATEGORY DESCRIPTION CGID ISERROR TEXT",
        ),
    )

    def __init__(self, parent):
        self.directory = parent / "mimic"
        self.cohort_directory = parent / "cohort"
        self.rows = {Path(table).name.upper(): [] for table, _ in self.headers}

    def add_stay(
        self,
        number=1,
        *,
        birth_date="2090-01-01",
        dod=None,
        entry=0,
        exit=72,
        codes=("4280",),
        source="carevue",
        **times,
    ):
        self.rows["PATIENTS"].append([number, "F", dod, f"{birth_date} 00:00:00"])
        self.rows["ICUSTAYS"].append(
            [number, number, number, source, "MICU", "MICU", 7, 7, to_datetime(entry), to_datetime(exit)]
        )
        self.rows["DIAGNOSES_ICD"] += [[number, None, code] for code in codes]
        return self.add_admission(number, number, **times)

    def add_admission(
        self,
        patient,
        number,
        admitted=0,
        *,
        discharge=500,
        death=None,
        died=False,
        emergency=None,
        admission_type="URGENT",
    ):
        times = map(to_datetime, (admitted, discharge, death))
        expire_flag = int(died or death is not None)
        row = [patient, number, *times, expire_flag, admission_type, to_datetime(emergency)]
        self.rows["ADMISSIONS"].append([*row, "Medicare", "ASIAN"])
        return self

    def add_note(
        self, charted=1, stored=None, *, stay=1, day=None, category="Nursing", error=None, text=None
    ):
        number = len(self.rows["NOTEEVENTS"]) + 1
        chart_time = to_datetime(charted) if day is None else None
        date = chart_time.date() if day is None else f"2150-06-{day:02}"
        text = f"note {number}" if text is None else text
        ids = [number, 1 if stay is None else stay, stay]
        times = [date, chart_time, to_datetime(stored)]
        self.rows["NOTEEVENTS"].append([*ids, *times, category, "", 1, error, text])
        return self

    def write(self):
        for (table, header), rows in zip(self.headers, self.rows.values(), strict=True):
            path = self.directory / f"{table}.csv"
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file, lineterminator="\n").writerows([header.split(), *rows])
        return self

    def build(self, task="phenotypes-24h", **options):
        """Build a cohort from the current files, writing them first if there are none.

        `task` is a built-in task's name, a path, or a task file's text.
        """
        if not self.directory.exists():
            self.write()
        if isinstance(task, str) and "=" in task:
            task_path = self.cohort_directory.with_name("custom.toml")
            task_path.write_text(task, encoding="utf-8")
            task = task_path
        self.attrition = build_cohort(self.directory, task, self.cohort_directory, **options)
        self.manifest = read_manifest(self.cohort_directory, "cohort")
        self.notes = pl.read_parquet(self.cohort_directory / "notes.parquet", glob=False)
        if self.manifest["unit"] == "stay":
            self.stays = pl.read_parquet(self.cohort_directory / "stays.parquet", glob=False)
            self.labels = dict(self.stays["stay_id", "labels"].rows())
        return self

    def count_exclusions(self, unit):
        """Return how many of `unit` ("stays" or "notes") each step excluded, omitting zeros."""
        steps = self.attrition.select("step", -pl.col(unit).diff())
        return {step: count for step, count in steps.iter_rows() if count}


class TinyMimic4(TinyMimic):
    """MIMIC-IV with MIMIC-IV-Note. A code comes with its ICD version, and notes are named 1-RR, 2-DS..."""

    headers = (
        ("hosp/patients", "subject_id gender dod anchor_age anchor_year"),
        ("hosp/admissions", f"{_ADMISSION_COLUMNS.lower()} insurance race"),
        ("icu/icustays", "subject_id hadm_id stay_id first_careunit last_careunit intime outtime"),
        ("hosp/diagnoses_icd", "hadm_id icd_version icd_code"),
        ("note/discharge", _MIMIC4_NOTE_COLUMNS),
        ("note/radiology", _MIMIC4_NOTE_COLUMNS),
    )

    def add_stay(
        self, number=1, *, anchor=(60, 2150), dod=None, entry=0, exit=72, codes=((10, "I480"),), **times
    ):
        self.rows["PATIENTS"].append([number, "F", dod, *anchor])
        self.rows["ICUSTAYS"].append(
            [number, number, number, "MICU", "MICU", to_datetime(entry), to_datetime(exit)]
        )
        self.rows["DIAGNOSES_ICD"] += [[number, *code] for code in codes]
        return self.add_admission(number, number, **times)

    def add_note(self, charted=1, stored=None, *, stay=1, day=None, text=None):
        """Add a radiology report, or a discharge summary if `day` is given."""
        number = len(self.rows["DISCHARGE"]) + len(self.rows["RADIOLOGY"]) + 1
        table, note_type = ("RADIOLOGY", "RR") if day is None else ("DISCHARGE", "DS")
        chart_time = to_datetime(charted) if day is None else datetime(2150, 6, day)
        ids = [f"{number}-{note_type}", stay or 1, stay]
        self.rows[table].append(
            [*ids, note_type, number, chart_time, to_datetime(stored), text or f"note {number}"]
        )
        return self
