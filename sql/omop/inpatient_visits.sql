-- One row per visit that is an admission. Unless omop.visit_concepts is set, so is any visit with ICU care.
SELECT *
FROM visits
WHERE
    list_contains(getvariable('admission_concepts')::BIGINT[], visit_concept_id)
    OR (
        list_contains(getvariable('overnight_concepts')::BIGINT[], visit_concept_id)
        AND end_time::DATE > start_time::DATE
    )
    OR (
        getvariable('visit_concepts') IS NULL
        AND visit_occurrence_id IN (SELECT icu_periods.visit_occurrence_id FROM icu_periods)
    )
