-- One row per period in an ICU. A database without ICU visit details may record ICU stays as visits.
SELECT * EXCLUDE (is_icu)
FROM visit_details
WHERE is_icu
UNION ALL BY NAME
SELECT
    visit_occurrence_id AS detail_id,
    visit_occurrence_id,
    person_id,
    visit_concept_id AS concept_id,
    start_time,
    end_time
FROM visits
WHERE
    list_contains(getvariable('icu_concepts')::BIGINT[], visit_concept_id)
    AND TRUE NOT IN (SELECT visit_details.is_icu FROM visit_details)
