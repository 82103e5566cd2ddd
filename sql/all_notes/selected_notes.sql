-- notes.parquet of an [all_notes] task: one row per selected note, ordered by patient and availability time.
SELECT
    screened_notes.note_id,
    screened_notes.subject_id,
    screened_notes.hadm_id,
    screened_notes.category,
    screened_notes.available_at,
    screened_notes.text
FROM screened_notes
INNER JOIN deduplicated_notes ON screened_notes.note_id = deduplicated_notes.note_id
ORDER BY screened_notes.subject_id, screened_notes.available_at, screened_notes.note_id
