-- One row per note, with its availability time and the first content rule that excludes it, if any.
-- A note is available once it is both charted and stored. With only a chart date, that is midnight or later.
-- Discharge addenda share the category of the summaries.
SELECT
    note_id,
    subject_id,
    hadm_id,
    category,
    text,
    category ILIKE 'discharge%' AS is_summary,
    greatest(coalesce(chart_time, chart_date + INTERVAL 1 DAY), store_time) AS available_at,
    CASE
        WHEN is_summary AND NOT getvariable('includes_discharge') THEN 'discharge_summary'
        WHEN NOT list_contains(getvariable('categories')::VARCHAR[], lower(category)) THEN 'category'
        WHEN is_marked_as_error THEN 'marked_as_error'
        WHEN text IS NULL OR NOT regexp_matches(text, '[^\s\pZ]') THEN 'empty'
    END AS excluded_by
FROM notes
