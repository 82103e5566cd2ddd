"""Convert a batch of MIMIC-III tables to the three tables of an analyst's export from Epic Clarity.

The export has the adults' admissions. It omits the notes that an analyst's query would: discharge summaries,
errors, copies and notes from before arrival. Late notes, drafts and addenda remain.
"""

import polars as pl

from clinical_topics.synthetic.tables import IS_USABLE_NOTE, NOTE_TIME, Frames, insert_icd9_dot

_CHUNK_LENGTH = 500
_ADDENDUM_PERIOD = 4  # One note in this many has an addendum.
_DRAFT_PERIOD = 5
_PATIENT_ID = pl.format("Z{}", "SUBJECT_ID").alias("PAT_ID")
_ENCOUNTER_ID = pl.col("HADM_ID").alias("PAT_ENC_CSN_ID")


def convert_tables(tables: Frames) -> Frames:
    """Return the tables `encounters`, `diagnoses` and `notes` of one batch."""
    age = (pl.col("ADMITTIME") - pl.col("DOB")).dt.total_seconds() / (365 * 86400)
    patients = tables["PATIENTS"]["SUBJECT_ID", "GENDER", "DOB"]
    admissions = tables["ADMISSIONS"].join(patients, on="SUBJECT_ID", maintain_order="left").filter(age >= 18)
    encounters = admissions.select(
        _ENCOUNTER_ID,
        _PATIENT_ID,
        HOSP_ADMSN_TIME="ADMITTIME",
        AGE=age.clip(upper_bound=90).cast(pl.Int64),
        SEX="GENDER",
        RACE="ETHNICITY",
    )
    billed = tables["DIAGNOSES_ICD"].drop_nulls("ICD9_CODE")
    diagnoses = billed.join(admissions, on="HADM_ID", how="semi", maintain_order="left").select(
        _ENCOUNTER_ID, LINE="SEQ_NUM", ICD_CODE=insert_icd9_dot(pl.col("ICD9_CODE"))
    )
    notes = _split_into_lines(_add_versions(_select_notes(tables["NOTEEVENTS"], admissions)))
    return {"encounters": encounters, "diagnoses": diagnoses, "notes": notes}


def _select_notes(notes: pl.DataFrame, admissions: pl.DataFrame) -> pl.DataFrame:
    facts = admissions.select(
        "HADM_ID", "DISCHTIME", "DIAGNOSIS", arrival=pl.min_horizontal("EDREGTIME", "ADMITTIME")
    )
    return (
        notes.join(facts, on="HADM_ID")
        .with_columns(time=NOTE_TIME)
        .filter(
            IS_USABLE_NOTE, pl.col("CATEGORY") != "Discharge summary", pl.col("time") >= pl.col("arrival")
        )
        .filter(pl.col("TEXT").str.strip_chars() != "")
        .sort("time", "ROW_ID")
        .unique(["HADM_ID", "TEXT"], keep="first")
    )


def _add_versions(notes: pl.DataFrame) -> pl.DataFrame:
    """Precede some `notes` by a draft, and follow some by an addendum that states the diagnosis."""
    time = pl.col("time")
    # A reader takes 00:00 for an unknown time. Other times are whole minutes, so no cut-off is crossed.
    is_midnight = time == time.dt.truncate("1d")
    signed = notes.with_columns(time - pl.duration(seconds=is_midnight.cast(pl.Int64)))
    drafts = signed.filter(pl.col("ROW_ID") % _DRAFT_PERIOD == 0).with_columns(
        time - pl.duration(seconds=30), pl.col("TEXT").str.head(pl.col("TEXT").str.len_chars() // 2 + 1)
    )
    addenda = signed.filter(pl.col("ROW_ID") % _ADDENDUM_PERIOD == 0).with_columns(
        time=pl.max_horizontal(time, "DISCHTIME") + pl.duration(days=3),
        TEXT=pl.format("{}\n\nAddendum: the final diagnosis was {}.", "TEXT", "DIAGNOSIS"),
    )
    return pl.concat(
        rows.with_columns(NOTE_CSN_ID=10 * pl.col("ROW_ID") + index)
        for index, rows in enumerate([drafts, signed, addenda])
    )


def _split_into_lines(notes: pl.DataFrame) -> pl.DataFrame:
    line_count = (pl.col("TEXT").str.len_chars() + _CHUNK_LENGTH - 1) // _CHUNK_LENGTH
    lines = notes.sort("HADM_ID", "NOTE_CSN_ID").with_columns(LINE=pl.int_ranges(1, line_count + 1))
    return lines.explode("LINE").select(
        pl.col("ROW_ID").alias("NOTE_ID"),
        "NOTE_CSN_ID",
        _ENCOUNTER_ID,
        _PATIENT_ID,
        "LINE",
        ENTRY_INSTANT_DTTM="time",
        NOTE_TYPE=pl.col("CATEGORY").str.strip_chars(),
        NOTE_TEXT=pl.col("TEXT").str.slice((pl.col("LINE") - 1) * _CHUNK_LENGTH, _CHUNK_LENGTH),
    )
