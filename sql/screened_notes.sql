-- One row per note in the database, with the first rule that excludes it, if any.
-- This is the only pass over the notes file, so an excluded note keeps its row, with a null text.
WITH note_exclusions AS (
    SELECT
        prescreened_notes.note_id,
        cohort.stay_id,
        cohort.subject_id,
        prescreened_notes.category,
        prescreened_notes.available_at,
        prescreened_notes.text,
        CASE
            WHEN prescreened_notes.hadm_id IS NULL THEN 'no_admission'
            WHEN cohort.stay_id IS NULL THEN 'other_admission'
            WHEN prescreened_notes.excluded_by IS NOT NULL THEN prescreened_notes.excluded_by
            WHEN prescreened_notes.available_at < cohort.opens THEN 'too_early'
            WHEN prescreened_notes.available_at > cohort.closes AND prescreened_notes.is_summary
                THEN 'late_summary'
            WHEN prescreened_notes.available_at > cohort.closes THEN 'too_late'
        END AS excluded_by
    FROM prescreened_notes
    LEFT JOIN cohort ON prescreened_notes.hadm_id = cohort.hadm_id
)

SELECT * REPLACE (CASE WHEN excluded_by IS NULL THEN text END AS text)
FROM note_exclusions
