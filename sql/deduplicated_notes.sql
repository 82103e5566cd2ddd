-- One row per distinct text within a stay (a patient, in an [all_notes] task): its earliest eligible note.
-- Texts are compared by digest, so that grouping does not keep a second copy of them in memory.
SELECT
    stay_id,
    subject_id,
    first(note_id ORDER BY available_at, note_id) AS note_id
FROM screened_notes
WHERE excluded_by IS NULL
GROUP BY stay_id, subject_id, md5_number(text)
