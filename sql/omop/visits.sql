-- One row per visit. An unknown time is midnight, its earliest value, so no window closes too late.
-- An ongoing visit (type 32220) has no end: its recorded end is the date of extraction.
SELECT
    visit_occurrence_id,
    person_id,
    visit_concept_id,
    coalesce(discharged_to_concept_id, discharge_to_concept_id, 0) AS discharged_to_concept_id,
    coalesce(visit_start_datetime, visit_start_date) AS start_time,
    coalesce(visit_end_datetime, visit_end_date) AS recorded_end_time,
    CASE
        WHEN visit_type_concept_id IS DISTINCT FROM 32220 AND recorded_end_time IS NOT NULL
            THEN greatest(recorded_end_time, start_time)
    END AS end_time,
    list_has_any(getvariable('elective_concepts')::BIGINT[], [visit_concept_id, visit_source_concept_id])
    OR list_contains(
        [lower(visit_source_value), lower(coalesce(admitted_from_source_value, admitting_source_value))],
        'elective'
    ) AS is_elective
FROM source.visit_occurrence
