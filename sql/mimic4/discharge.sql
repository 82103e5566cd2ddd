-- The view `notes`: one row per discharge summary or addendum. Its charttime is only the day of discharge.
SELECT
    note_id,
    subject_id,
    hadm_id,
    'Discharge summary' AS category,
    text,
    charttime::DATE AS chart_date,
    NULL::TIMESTAMP AS chart_time,
    storetime AS store_time,
    FALSE AS is_marked_as_error
FROM source.discharge
