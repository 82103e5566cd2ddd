-- The view `notes`: one row per note. A time of midnight is unknown. There is no store time or error flag.
-- A note belongs to the admission of its visit, or of its emergency visit. Without a visit id, it belongs to
-- the person's admission at its time.
WITH visit_admissions AS (
    SELECT
        hadm_id AS visit_occurrence_id,
        subject_id AS person_id,
        hadm_id
    FROM admissions
    UNION ALL BY NAME
    SELECT * EXCLUDE (start_time) FROM emergency_visits
)

SELECT
    note.note_id,
    note.person_id AS subject_id,
    note.note_text AS text,
    NULL::TIMESTAMP AS store_time,
    FALSE AS is_marked_as_error,
    CASE
        -- note_date may be the date in UTC, which is a day ahead of a local evening.
        WHEN getvariable('time_zone') IS NOT NULL AND note.note_date = note.note_datetime::DATE + 1
            THEN note.note_datetime
        ELSE greatest(note.note_date, note.note_datetime)
    END::DATE AS chart_date,
    CASE WHEN note.note_datetime > chart_date THEN note.note_datetime END AS chart_time,
    coalesce(
        visit_admissions.hadm_id, find_admission(person.periods, chart_date, chart_time)
    ) AS hadm_id,
    CASE
        WHEN
            list_contains(getvariable('summary_concepts')::BIGINT[], note.note_type_concept_id)
            OR list_contains(getvariable('summary_concepts')::BIGINT[], note.note_class_concept_id)
            OR regexp_matches(note.note_title, getvariable('summary_pattern'), 'i')
            OR regexp_matches(note.note_source_value, getvariable('summary_pattern'), 'i')
            THEN 'Discharge summary'
        ELSE coalesce(
            CASE getvariable('note_category')
                WHEN 'note_title' THEN note.note_title
                WHEN 'note_class_concept_id' THEN note.note_class_concept_id::VARCHAR
                WHEN 'note_type_concept_id' THEN note.note_type_concept_id::VARCHAR
                ELSE coalesce(note.note_source_value, note.note_title)
            END,
            'Unknown'
        )
    END AS category
FROM source.note
LEFT JOIN visit_admissions
    ON
        note.visit_occurrence_id = visit_admissions.visit_occurrence_id
        AND note.person_id = visit_admissions.person_id
LEFT JOIN admission_periods AS person
    ON CASE WHEN coalesce(note.visit_occurrence_id, 0) = 0 THEN note.person_id END = person.person_id
