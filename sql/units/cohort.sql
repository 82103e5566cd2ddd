-- The view `stays` of a task with stays.unit = "cohort": one row per entry of an ATLAS COHORT table.
-- An entry has only a date. It takes the admission that is in progress on that date, if there is one.
WITH entries AS (
    SELECT
        rowid AS entry_id,
        subject_id,
        cohort_start_date::DATE AS entry_date
    FROM source.cohort
    WHERE cohort_definition_id = getvariable('cohort_id')
),

matches AS (
    SELECT DISTINCT ON (entries.entry_id)
        entries.entry_id,
        admissions.hadm_id,
        greatest(entries.entry_date::TIMESTAMP, admissions.admission) AS cohort_entry
    FROM entries
    INNER JOIN admissions ON entries.subject_id = admissions.subject_id
    WHERE
        entries.entry_date >= least(admissions.emergency_registration, admissions.admission)::DATE
        AND (admissions.discharge IS NULL OR entries.entry_date <= admissions.discharge)
    ORDER BY entries.entry_id ASC, admissions.admission DESC, admissions.hadm_id ASC
)

SELECT
    admission_stays.* EXCLUDE (subject_id, cohort_entry, is_later_entry),  -- noqa: RF02
    entries.subject_id,
    matches.cohort_entry,
    row_number() OVER (PARTITION BY matches.hadm_id ORDER BY entries.entry_date, entries.entry_id) > 1
        AS is_later_entry
FROM entries
LEFT JOIN matches ON entries.entry_id = matches.entry_id
LEFT JOIN admission_stays ON matches.hadm_id = admission_stays.hadm_id
