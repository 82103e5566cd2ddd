-- The view `notes`: one row per note. ECG and echo reports and discharge summaries have a date but no time.
SELECT
    row_id AS note_id,
    subject_id,
    hadm_id,
    category,
    text,
    chartdate::DATE AS chart_date,
    charttime AS chart_time,
    storetime AS store_time,
    coalesce(iserror, 0) != 0 AS is_marked_as_error
FROM source.noteevents
