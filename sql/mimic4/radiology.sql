-- The view `notes`: one row per radiology report or addendum.
SELECT
    note_id,
    subject_id,
    hadm_id,
    'Radiology' AS category,
    text,
    charttime::DATE AS chart_date,
    charttime AS chart_time,
    storetime AS store_time,
    FALSE AS is_marked_as_error
FROM source.radiology
