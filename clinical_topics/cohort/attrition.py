"""Count what remains after each exclusion rule, and the data-quality warnings that exclude nothing."""

import polars as pl

from clinical_topics.cohort.database import Database, fetch_column
from clinical_topics.cohort.labels import LabelAssignment
from clinical_topics.cohort.sections import NoteWindow
from clinical_topics.cohort.sources import CohortSource

_SCHEMA = {"step": pl.String, "stays": pl.Int64, "patients": pl.Int64, "notes": pl.Int64}
_DEDUPLICATED_COUNTS = (
    "SELECT count(DISTINCT stay_id), count(DISTINCT subject_id), count(*) FROM deduplicated_notes"
)
_UNIT_WARNING_CONDITIONS = {
    "icu": {
        "Stays kept with no ICU discharge time, or one before ICU admission": (
            "icu_exit IS NULL OR length_days < 0"
        ),
        "Stays kept although ICU admission came after the window's close": "icu_entry > closes",
    },
    "admission": {},
    "cohort": {"Stays kept although cohort entry came after the window's close": "cohort_entry > closes"},
}


def count_stay_attrition(
    database: Database, unit_name: str, stay_rules: dict[str, str], note_rules: dict[str, str]
) -> pl.DataFrame:
    """Count the stays, patients and notes after each step. Only the last excludes stays without notes."""
    stay_steps = _count_steps(database, "screened_stays", f"All {unit_name}", stay_rules)
    note_steps = _count_steps(database, "screened_notes", "All notes in the database", note_rules)
    _, stay_count, patient_count = stay_steps[-1]
    [final_counts] = database.execute(_DEDUPLICATED_COUNTS).fetchall()
    rows = [
        *((*step, None) for step in stay_steps),
        *((step, stay_count, patient_count, note_count) for step, note_count, _ in note_steps),
        ("Notes after removing copies within a stay", stay_count, patient_count, final_counts[-1]),
        ("Stays with at least one note", *final_counts),
    ]
    return pl.DataFrame(rows, schema=_SCHEMA, orient="row")


def count_note_attrition(database: Database, note_rules: dict[str, str]) -> pl.DataFrame:
    """Count the patients and notes after each step of a task that has no stays."""
    steps = _count_steps(database, "screened_notes", "All notes in the database", note_rules)
    [(_, patient_count, note_count)] = database.execute(_DEDUPLICATED_COUNTS).fetchall()
    steps.append(("Notes after removing copies within a patient", note_count, patient_count))
    rows = [(step, None, patient_count, note_count) for step, note_count, patient_count in steps]
    return pl.DataFrame(rows, schema=_SCHEMA, orient="row")


def _count_steps(
    database: Database, table: str, first_step: str, rules: dict[str, str]
) -> list[tuple[str, int, int]]:
    """Return each step's description, with the numbers of rows and patients that remain in `table`."""
    remaining = database.sql(f"SELECT excluded_by, subject_id, count(*) AS n FROM {table} GROUP BY ALL").pl()
    steps = []
    for rule, step in {"": first_step, **rules}.items():
        remaining = remaining.filter(pl.col("excluded_by").ne_missing(rule))
        steps.append((step, int(remaining["n"].sum()), remaining["subject_id"].n_unique()))
    return steps


def count_warnings(source: CohortSource, window: NoteWindow, labels: LabelAssignment) -> dict[str, dict]:
    """Return the manifest's `cautions` (stays or codes per warning) and `caution_patients`."""
    conditions = {
        **labels.stay_warning_conditions,
        **source.get_stay_warning_conditions(),
        **_UNIT_WARNING_CONDITIONS[source.stays.unit],
    }
    if window.includes_discharge:
        conditions["Stays kept although no discharge summary was available until after the window"] = (
            "stay_id IN (SELECT stay_id FROM screened_notes WHERE excluded_by = 'late_summary' EXCEPT "
            "SELECT stay_id FROM screened_notes WHERE excluded_by IS NULL AND category ILIKE 'discharge%')"
        )
    else:
        message = "Stays kept although discharged from hospital by the window's close"
        conditions[message] = "discharge <= closes"
    counts = labels.code_warning_counts | source.count_warnings()
    counts = {message: count for message, count in counts.items() if count}
    patient_counts = {}
    for message, condition in conditions.items():
        if patient_ids := fetch_column(source.database, f"SELECT subject_id FROM cohort WHERE {condition}"):
            counts[message] = len(patient_ids)
            patient_counts[message] = len(set(patient_ids))
    return {"cautions": counts, "caution_patients": patient_counts}
