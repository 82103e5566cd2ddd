-- notes.parquet: one row per selected note, ordered by stay and availability time.
SELECT
    screened_notes.note_id,
    screened_notes.stay_id,
    screened_notes.category,
    screened_notes.available_at,
    screened_notes.text
FROM screened_notes
INNER JOIN deduplicated_notes ON screened_notes.note_id = deduplicated_notes.note_id
ORDER BY screened_notes.stay_id, screened_notes.available_at, screened_notes.note_id
